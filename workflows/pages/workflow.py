"""A workflow's page: any version drawn, and a form that starts a run."""

from typing import Any
from uuid import uuid4

from django import forms
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect

from accounts.callers import SignedInRequest
from core.fields import DocumentField
from core.pages import errors_on, number, page
from reviews import guards
from workflows import access
from workflows.configuration import shortages_in
from workflows.language.checks import warnings_on
from workflows.pages.drawing import draw
from workflows.services import runs

BLANKS = {"string": "", "number": 0, "integer": 0, "boolean": False, "array": [], "object": {}}


class StartForm(forms.Form):
    input = DocumentField(required=False, help_text="JSON or YAML.")
    on_behalf_of = forms.CharField(
        required=False,
        max_length=254,
        help_text="A username or email. Neither they nor you can approve, unless a step allows it.",
    )
    # A double click must not start two runs.
    idempotency_key = forms.CharField(widget=forms.HiddenInput, max_length=255, initial=uuid4)

    def clean_input(self) -> dict[str, Any] | None:
        if not isinstance(self.cleaned_data["input"], dict | None):
            raise forms.ValidationError("The input must be an object: { … }.")
        return self.cleaned_data["input"]


def workflow_page(request: SignedInRequest, workflow_id: int) -> HttpResponse:
    workflow = get_object_or_404(access.named_on(request.user), pk=workflow_id)
    wanted = number(request.GET.get("version", ""))
    version = get_object_or_404(workflow.versions, number=wanted) if wanted else workflow.current
    assert version
    form = StartForm(
        request.POST or None, initial={"input": _sample(version.definition.get("input_schema", {}))}
    )
    if form.is_valid():
        with errors_on(form, "input"):
            return redirect(runs.start(workflow.name, actor=request.user, **form.cleaned_data)[0])
    return page(
        request,
        "workflows/workflow.html",
        title="Workflow",
        workflow=workflow,
        version=version,
        versions=workflow.versions.defer("definition", "source"),
        drawing=draw(version.graph),
        warnings=[*warnings_on(version.graph), *shortages_in(version)],
        form=form,
        halt=guards.over(version).halt(),
        can_edit=access.editable_by(request.user).contains(workflow),
    )


def _sample(schema: Any) -> Any:
    """Build an example input from a schema, to fill the form with."""
    if not isinstance(schema, dict):
        return None
    if schema.get("examples"):
        return schema["examples"][0]
    if "properties" in schema or not schema:
        return {name: _sample(field) for name, field in schema.get("properties", {}).items()}
    return schema.get("default", BLANKS.get(str(schema.get("type"))))
