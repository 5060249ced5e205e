from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest
from unfold.widgets import UnfoldAdminTextInputWidget

from accounts import admin as accounts
from accounts.models import Agent, Runnable
from accounts.rotation import rotate_secret
from audit.modeladmin import AuditedAdmin
from core import schemas
from core.errors import Invalid
from core.fields import DocumentField
from tools import registry, runners
from tools.facts import declarations
from tools.models import Tool

ONLY_IN_THE_FILE = "It uses python: or env:, so only the configuration file can change it."


class RunnableForm(forms.ModelForm):
    runs = DocumentField(
        as_yaml=True,
        rows=4,
        required=False,
        help_text="How the server calls it, in JSON or YAML: {http: {url: https://…}} or "
        "{llm: {model, base_url, api_key, prompt, output_schema}}. Leave it empty if the server does not.",
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Changing the URL next to an env: reference would send that credential somewhere else.
        if runners.needs_configuration_file(self.instance.runs):
            self.fields["runs"].disabled, self.fields["runs"].help_text = True, ONLY_IN_THE_FILE

    def clean_runs(self) -> Any:
        runs = self.cleaned_data["runs"]
        if runs is None or self.fields["runs"].disabled:
            return runs
        try:
            runs = runners.Runs.check(runs)
        except Invalid as error:
            raise forms.ValidationError(error.detail) from None
        if runners.needs_configuration_file(runs):
            raise forms.ValidationError("Only the configuration file can use python: or env:.")
        return runs


class Names(forms.CharField):
    def prepare_value(self, value: Any) -> Any:
        return ", ".join(value) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[str] | None:
        return [name.strip() for name in super().clean(value).split(",") if name.strip()] or None


class ToolForm(RunnableForm):
    schema = DocumentField(
        required=False, as_yaml=True, help_text="A JSON Schema that every call and edit must fit."
    )
    identity = Names(
        required=False,
        widget=UnfoldAdminTextInputWidget,
        help_text="Fields, with commas between. Calls that are equal in these concern the same thing.",
    )
    secret_fields = Names(
        required=False,
        widget=UnfoldAdminTextInputWidget,
        help_text="Fields that people see only through an audited reveal.",
    )
    facts = DocumentField(
        required=False,
        as_yaml=True,
        rows=6,
        help_text="What the server looks up for each call, in YAML or JSON: "
        '{order: {http: {url: "https://shop.example.com/orders/{{args.order_id}}"}, watch: [status]}}.',
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if declarations.needs_configuration_file(self.instance.facts):
            self.fields["facts"].disabled, self.fields["facts"].help_text = True, ONLY_IN_THE_FILE

    def clean_facts(self) -> Any:
        facts = self.cleaned_data["facts"]
        if facts is None or self.fields["facts"].disabled:
            return facts
        try:
            facts = declarations.check(facts)
        except Invalid as error:
            raise forms.ValidationError([str(fault) for fault in error.faults]) from None
        if declarations.needs_configuration_file(facts):
            raise forms.ValidationError("Only the configuration file can use python: or env:.")
        if faults := list(declarations.unknown_databases(facts, registry.database_urls())):
            raise forms.ValidationError([str(fault) for fault in faults])
        return facts

    def clean_schema(self) -> Any:
        schema = self.cleaned_data["schema"]
        if schema is not None and (faults := schemas.faults_in_schema(schema)):
            raise forms.ValidationError([str(fault) for fault in faults])
        return schema


class RunnableAdmin(AuditedAdmin):
    form: Any = RunnableForm
    actions = [rotate_secret]

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> list[Any]:
        signed = ["signing_secret"] if obj and "http" in (obj.runs or {}) else []
        calling = ("Called by the server", {"fields": ["runs", "idempotent", "max_parallel", *signed]})
        return [(None, {"fields": self.fields}), calling]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return [*super().get_readonly_fields(request, obj), "signing_secret"]

    @admin.display(description="Called by")
    def called_by(self, target: Runnable) -> str:
        return next(iter(target.runs or ["-"]))


@admin.register(Tool)
class ToolAdmin(RunnableAdmin):
    form = ToolForm
    fields = [
        "name",
        "description",
        "summary",
        "schema",
        "identity",
        "secret_fields",
        "facts",
        "requires_approval",
    ]
    list_display = ["name", "called_by", "requires_approval", "idempotent"]
    search_fields = ["name", "description"]


@admin.register(Agent)
class AgentAdmin(RunnableAdmin, accounts.AgentAdmin):
    list_display = ["name", "owner", "called_by", "is_active", "its_keys"]
