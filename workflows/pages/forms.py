from typing import Any

from django import forms

from accounts.models import Agent, Role, User
from core.editors import Editor
from core.errors import Invalid
from core.fields import DocumentField
from workflows import access
from workflows.models import Version, Workflow
from workflows.services import definitions

FIRST_DEFINITION = {"steps": [{"id": "sign_off", "type": "approval", "context": "{{workflow.input}}"}]}


def _choose(model: Any, label: str) -> forms.Field:
    widget = forms.CheckboxSelectMultiple(attrs={"class": "sk-choices"})
    return forms.ModelMultipleChoiceField(model.objects.all(), label=label, required=False, widget=widget)


class DefinitionForm(Editor, forms.ModelForm):
    """What an editor may change. The admin sets `author`, and `earlier` to start from that version."""

    author: User
    earlier: Version | None = None
    definition = DocumentField(
        as_yaml=True,
        rows=28,
        help_text="JSON or YAML. Saving a change makes a new version; open runs keep theirs.",
    )

    class Meta:
        model = Workflow
        fields = ["name", "description"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["definition"] = FIRST_DEFINITION
        self.show("definition", self.earlier or self.instance.current, self.instance.current)
        if self.instance.installed_as:
            self.fields["definition"].disabled = True
            self.fields[
                "definition"
            ].help_text = "It is from the marketplace, and changes only by an upgrade."

    def clean_definition(self) -> Any:
        if self.fields["definition"].disabled:
            return self.instance.current.definition
        name = self.instance.name or self.cleaned_data.get("name", "")
        try:
            definitions.check(name, self.cleaned_data["definition"], author=self.author)
        except Invalid as error:
            raise forms.ValidationError([str(fault) for fault in error.faults]) from None
        return self.cleaned_data["definition"]

    def clean(self) -> None:
        super().clean()
        latest = definitions.latest_locked(self.instance) if self.instance.pk else None
        if latest and not self.fields["definition"].disabled and self.is_stale(latest):
            base = self.instance.versions.filter(number=self.cleaned_data.get("based_on")).first()
            self.catch_up("definition", base, latest)


class AccessForm(DefinitionForm):
    """An administrator also says who may start and edit it. Editors cannot grant themselves more."""

    start_roles = _choose(Role, "Roles that may start it")
    start_users = _choose(User, "People who may start it")
    start_agents = _choose(Agent, "Agents that may start it")
    edit_roles = _choose(Role, "Roles that may edit it")
    edit_users = _choose(User, "People who may edit it")

    PERMISSIONS = {"start": access.START, "edit": access.EDIT}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for verb, permission in self.PERMISSIONS.items() if self.instance.pk else ():
            for kind, members in definitions.holders(self.instance, permission)._asdict().items():
                self.initial[f"{verb}_{kind}"] = [member.pk for member in members]

    def grants(self) -> dict[str, definitions.Holders]:
        kinds = definitions.Holders._fields
        return {
            permission: definitions.Holders(*(self.cleaned_data.get(f"{verb}_{kind}", []) for kind in kinds))
            for verb, permission in self.PERMISSIONS.items()
        }
