"""The forms that start a run: one built from the workflow's `input_schema`, and one that takes a document."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Any
from uuid import UUID, uuid4

from django import forms
from django.conf import settings
from django.core.files.uploadedfile import UploadedFile
from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.html import escape
from django.utils.text import normalize_newlines

from accounts.models import User
from attachments.models import Attachment
from attachments.services import MAX_NAMED, upload
from core import display, exactjson
from core.errors import AttachmentTooLarge, Fault, Invalid, Problem
from core.fields import DocumentField
from reviews.pages.answering import INPUT_TYPES
from reviews.pages.editing import MAX_FIELDS, NumberField
from reviews.pages.field_rules import Rules, hint, rules_for
from workflows.files import ID
from workflows.models import Version

BLANKS = {"string": "", "number": 0, "integer": 0, "boolean": False, "array": [], "object": {}}
LONG_TEXT = 200
SOON = timedelta(hours=1)


class StartForm(forms.Form):
    on_behalf_of = forms.CharField(
        required=False,
        max_length=254,
        help_text="A username or email. Neither they nor you can approve, unless a step allows it.",
    )
    # A double click must not start two runs.
    idempotency_key = forms.CharField(widget=forms.HiddenInput, max_length=255, initial=uuid4)

    def details(self) -> dict[str, Any]:
        """The arguments of `runs.start`."""
        return self.cleaned_data

    def field_for(self, fault: Fault) -> str | None:
        return "input"


class DocumentForm(StartForm):
    input = DocumentField(required=False, help_text="JSON or YAML.")
    field_order = ["input"]

    def __init__(self, version: Version, data: Any) -> None:
        super().__init__(data, initial={"input": _sample(version.definition.get("input_schema", {}))})

    def clean_input(self) -> dict[str, Any] | None:
        if not isinstance(self.cleaned_data["input"], dict | None):
            raise forms.ValidationError("The input must be an object: { … }.")
        return self.cleaned_data["input"]


class FieldsForm(StartForm):
    """One input for each property. The schema itself is checked when the run starts."""

    def __init__(self, version: Version, data: Any, files: Any, person: User) -> None:
        super().__init__(data, files)
        schema = version.definition["input_schema"]
        top, example = rules_for([schema], ()), next(iter(schema.get("examples", [])), None)
        self.names = {f"input.{name}": name for name in top["properties"]}
        for key, name in self.names.items():
            rules = rules_for([schema], (name,))
            if isinstance(example, dict) and name in example:
                rules = rules | {"default": example[name]}
            field = FilesField(rules, person) if name in version.file_fields else _field_for(rules)
            field.required = name in top.get("required", [])
            title = rules.get("title") or name.replace("_", " ").capitalize()
            field.label = display.exposed(title) + ("" if field.required else " (optional)")
            # A time is picked, so an example of how to write one would mislead.
            unsaid = {"title": ""} | ({"format": ""} if isinstance(field, forms.DateTimeField) else {})
            field.help_text = escape(display.exposed(f"{hint(rules | unsaid)} {field.help_text}".strip()))
            self.fields[key] = field
        self.order_fields(self.names)

    @staticmethod
    def fits(version: Version) -> bool:
        properties = rules_for([version.definition.get("input_schema")], ()).get("properties", {})
        return 0 < len(properties) <= MAX_FIELDS

    def details(self) -> dict[str, Any]:
        given = {name: self.cleaned_data[key] for key, name in self.names.items()}
        input = {name: _as_json(value) for name, value in given.items() if value not in (None, "")}
        return {"input": input} | {name: self.cleaned_data[name] for name in StartForm.base_fields}

    def field_for(self, fault: Fault) -> str | None:
        inside = (key for key in self.names if f"{fault.path}.".startswith((f"{key}.", f"{key}[")))
        return max(inside, key=len, default=None)


class FilesInput(forms.FileInput):
    """It lists what is uploaded already, since a browser empties a file input when the form comes back."""

    template_name = "workflows/files_input.html"
    allow_multiple_selected = True
    kept: Collection[Attachment] = ()

    def value_from_datadict(self, data: Any, files: Any, name: str) -> Any:
        return files.getlist(name), data.getlist(f"{name}.kept")

    def use_required_attribute(self, initial: Any) -> bool:
        return not self.kept

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> Any:
        context = self.get_context(name, None, attrs) | {
            "kept": self.kept,
            "limit": settings.SECONDKEY_MAX_ATTACHMENT_BYTES,
        }
        return render_to_string(self.template_name, context)


class FilesField(forms.Field):
    """Its value is an upload's id, or for a list their ids."""

    def __init__(self, rules: Rules, person: User) -> None:
        self.is_list, self.person = rules.get("type") == "array", person
        super().__init__(widget=FilesInput({"multiple": self.is_list}))

    def clean(self, value: tuple[list[UploadedFile], list[str]]) -> Any:
        files, kept_ids = value
        own = Attachment.objects.uploaded_by(self.person)
        ids = [UUID(each) for each in kept_ids if ID.fullmatch(each)] if self.is_list or not files else []
        self.widget.kept = kept = list(own.filter(pk__in=ids).order_by("created_at"))
        if len(kept) + len(files) > (most := MAX_NAMED if self.is_list else 1):
            raise forms.ValidationError(f"Choose at most {most}.")
        errors = []
        for file in files:
            try:
                kept.append(self._stored(file))
            except Problem as problem:
                errors.append(f"{display.exposed(file.name or '')}: {problem.detail}")
        if errors:
            raise forms.ValidationError(errors)
        self.validate(kept)
        ids_as_text = [str(each.pk) for each in kept]
        return (ids_as_text if self.is_list else ids_as_text[0]) if kept else None

    def _stored(self, file: UploadedFile) -> Attachment:
        name, content = exactjson.storable(file.name or "file"), file.read()
        if not content:
            raise Invalid("This file is empty.")
        if len(content) > settings.SECONDKEY_MAX_ATTACHMENT_BYTES:
            raise AttachmentTooLarge(settings.SECONDKEY_MAX_ATTACHMENT_BYTES)
        # The same file again keeps its id, so that a double click gives the same input.
        lasting = Attachment.objects.uploaded_by(self.person).exclude(remove_at__lt=timezone.now() + SOON)
        same = lasting.filter(name=name, sha256=sha256(content).hexdigest())
        return same.first() or upload(name, content, actor=self.person)


class ChoiceField(forms.TypedChoiceField):
    """Among any JSON values."""

    def __init__(self, choices: list[tuple[Any, str]], default: Any) -> None:
        offered = [(exactjson.dumps(value), display.exposed(label)) for value, label in choices]
        initial = exactjson.dumps(default)
        super().__init__(choices=[("", "Choose"), *offered], initial=initial, coerce=exactjson.loads)


class TextField(forms.CharField):
    def to_python(self, value: Any) -> str:
        return normalize_newlines(super().to_python(value) or "")


def _field_for(rules: Rules) -> forms.Field:
    types = [each for each in _listed(rules.get("type")) if each != "null"]
    kind, default = types[0] if len(types) == 1 else None, rules.get("default")
    if "enum" in rules:
        return ChoiceField([(value, display.as_text(value)) for value in rules["enum"]], default)
    if kind == "boolean":
        return ChoiceField([(True, "Yes"), (False, "No")], default)
    if kind in ("number", "integer"):
        return NumberField(initial="" if default is None else default)
    if kind != "string":
        return DocumentField(initial=default, rows=4, help_text="JSON or YAML.")
    if rules.get("format") == "date-time":
        widget = forms.DateTimeInput({"type": "datetime-local", "step": 1}, "%Y-%m-%dT%H:%M:%S")
        return forms.DateTimeField(initial=_time_in(default), widget=widget, help_text="In UTC.")
    if rules.get("format") in INPUT_TYPES:
        return TextField(initial=default, widget=forms.TextInput({"type": INPUT_TYPES[rules["format"]]}))
    is_short = "pattern" in rules or rules.get("maxLength", LONG_TEXT) < LONG_TEXT
    return TextField(
        initial=default,
        widget=forms.TextInput if is_short else forms.Textarea({"rows": 1, "class": "sk-growing"}),
    )


def _time_in(value: Any) -> datetime | None:
    try:
        return datetime.fromisoformat(value).astimezone(UTC)
    except (TypeError, ValueError, OverflowError):
        return None


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _as_json(value: Any) -> Any:
    return value.astimezone(UTC).isoformat() if isinstance(value, datetime) else value


def _sample(schema: Any) -> Any:
    """Build an example input from a schema, to fill the form with."""
    if not isinstance(schema, dict):
        return None
    if schema.get("examples"):
        return schema["examples"][0]
    if "properties" in schema or not schema:
        return {name: _sample(field) for name, field in schema.get("properties", {}).items()}
    return schema.get("default", BLANKS.get(str(schema.get("type"))))
