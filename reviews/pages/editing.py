"""Forms that edit a call's arguments. Values are sent as text, so a browser never rounds a number."""

import copy
from collections.abc import Sequence
from itertools import islice
from typing import Any

from django import forms
from django.utils.html import escape
from django.utils.text import normalize_newlines

from core import display, exactjson
from core.errors import Path, dotted
from core.fields import DocumentField
from reviews.pages.field_rules import hint, rules_for

MAX_FIELDS = 100
MAX_LABEL = 1000
MAX_CHOICES = 5000  # In one form.
LONG_TEXT = 80
SCALAR_TYPES = ("string", "number", "integer", "boolean")


class TextField(forms.CharField):
    def __init__(self, *, initial: str, **kwargs: Any) -> None:
        lines = normalize_newlines(initial).count("\n") + len(initial) // LONG_TEXT
        widget = forms.Textarea({"rows": min(lines + 2, 20)}) if lines else forms.TextInput()
        widget.attrs["dir"] = "auto"
        super().__init__(initial=initial, strip=False, required=False, widget=widget, **kwargs)

    def to_python(self, value: Any) -> str:
        # Browsers send every line end as CRLF, which must not count as an edit.
        text = normalize_newlines(value or "")
        if text == normalize_newlines(self.initial):
            return self.initial
        return text.replace("\n", "\r\n") if "\r\n" in self.initial else text


class NumberField(forms.CharField):
    def __init__(self, *, initial: Any, **kwargs: Any) -> None:
        widget = forms.TextInput({"inputmode": "decimal"})
        super().__init__(initial=str(initial), max_length=exactjson.MAX_NUMBER_CHARS, widget=widget, **kwargs)

    def clean(self, value: Any) -> Any:
        if not (text := super().clean(value)):
            return None
        if not exactjson.NUMBER.fullmatch(text):
            raise forms.ValidationError("Enter a number such as 1250 or 12.50, with no commas or units.")
        return DocumentField(parse=exactjson.parse).clean(text)


def fits_an_input(text: str) -> bool:
    """Whether an input can show all of this text. It has little room, and cannot mark a hidden character."""
    return len(text) <= 10 * LONG_TEXT and text.count("\n") < 8 and display.exposed(text) == text


def field_at(path: str, paths: dict[str, str]) -> tuple[str | None, str]:
    """The input that holds this path, and what is left of the path. None means the form as a whole."""
    if name := next((name for name, own in paths.items() if own == path), None):
        return name, ""
    holders = (name for name, own in paths.items() if path.startswith((f"{own}.", f"{own}[")))
    return next(holders, None), path


class FieldsForm(forms.Form):
    """One input for each value, of that value's type."""

    mode = "fields"
    root = "arguments"  # How the paths of a service's faults begin.

    def __init__(self, arguments: dict[str, Any], data: Any = None, schemas: Sequence[Any] = ()) -> None:
        super().__init__(data, label_suffix="")
        self.original = arguments
        texts = (leaf for _, leaf in exactjson.leaves(arguments) if isinstance(leaf, str))
        self.is_hard_to_read = not all(fits_an_input(text) and "   " not in text for text in texts)
        self.paths: dict[str, Path] = {}
        self.addable: set[str] = set()
        present = dict(exactjson.leaves(arguments))
        known = rules_for(schemas, ()).get("properties", {})
        absent = dict.fromkeys((name,) for name in known if name not in arguments)
        choices = 0
        for index, path in enumerate([*present, *absent][: 2 * MAX_FIELDS]):
            key, about = f"value-{index}", rules_for(schemas, path)
            if (choices := choices + len(about.get("enum", []))) > MAX_CHOICES:
                about.pop("enum", None)
            # A null in a field of a known type is a blank input of that type.
            is_blank = path in absent or (present[path] is None and about.get("type") in SCALAR_TYPES)
            field = _blank_field(about) if is_blank else _field_for(present[path], about)
            field.label = display.exposed(dotted(path)) + ("" if path in present else " (not set)")
            field.help_text = f"{escape(hint(about))} {field.help_text}".strip()
            self.paths[key], self.fields[key] = path, field
            self.addable |= {key} if is_blank else set()

    def clean(self) -> None:
        # A missing input would otherwise read as "make this text empty".
        if any(name not in self.data for name in self.fields):
            raise forms.ValidationError("The form was incomplete. Reload the page and edit again.")

    def field_at(self, path: str) -> tuple[str | None, str]:
        return field_at(path, {name: dotted(each) for name, each in self.paths.items()})

    def arguments(self) -> dict[str, Any]:
        edited = copy.deepcopy(self.original)
        for name, (*parents, last) in self.paths.items():
            if name in self.addable and self.cleaned_data[name] in (None, ""):
                continue
            container: Any = edited
            for key in parents:
                container = container[key]
            container[last] = self.cleaned_data[name]
        return edited


class JSONForm(forms.Form):
    """For adding and removing fields, and for payloads too large for a form."""

    mode = "json"
    root = "arguments"
    is_hard_to_read = True
    json = DocumentField(label="Arguments, as JSON", parse=exactjson.parse)

    def __init__(self, arguments: dict[str, Any], data: Any = None) -> None:
        super().__init__(data, initial={"json": arguments}, label_suffix="")

    def field_at(self, path: str) -> tuple[str | None, str]:
        return "json", path

    def clean_json(self) -> dict[str, Any]:
        if not isinstance(self.cleaned_data["json"], dict):
            raise forms.ValidationError("The arguments must be an object: { … }.")
        return self.cleaned_data["json"]

    def arguments(self) -> dict[str, Any]:
        return self.cleaned_data["json"]


def editor(
    mode: str, arguments: dict[str, Any], data: Any = None, *, schemas: Sequence[Any] = ()
) -> FieldsForm | JSONForm:
    paths = [path for path, _ in islice(exactjson.leaves(arguments), MAX_FIELDS + 1)]
    fits = arguments and len(paths) <= MAX_FIELDS and all(len(dotted(path)) <= MAX_LABEL for path in paths)
    schemas = [schema for schema in schemas if not exactjson.is_large(schema)]  # They are still enforced.
    return (
        FieldsForm(arguments, data, schemas)
        if fits and mode == FieldsForm.mode
        else JSONForm(arguments, data)
    )


def _one_of(values: list[Any], initial: str) -> forms.Field:
    by_text = {exactjson.dumps(value): value for value in values}
    choices = [(text, display.exposed(display.as_text(value))) for text, value in by_text.items()]
    blank = [] if initial else [("", "")]
    return forms.TypedChoiceField(
        choices=blank + choices, initial=initial, required=bool(initial), coerce=by_text.__getitem__
    )


def _field_for(value: Any, rules: dict[str, Any]) -> forms.Field:
    if isinstance(value, bool) or "enum" in rules:
        return _one_of([*rules.get("enum", [True, False]), value], exactjson.dumps(value))
    if isinstance(value, str):
        return TextField(initial=value)
    if exactjson.is_number(value):
        return NumberField(initial=value)
    as_json = 'As JSON: 5, "text", [1, 2].'
    return DocumentField(
        initial=value, required=False, parse=exactjson.parse, widget=forms.TextInput(), help_text=as_json
    )


def _blank_field(rules: dict[str, Any]) -> forms.Field:
    """An input for a field that is absent or null. If it is left empty, the field stays that way."""
    if "enum" in rules or rules.get("type") == "boolean":
        return _one_of(rules.get("enum", [True, False]), "")
    if rules.get("type") in ("number", "integer"):
        return NumberField(initial="", required=False)
    return _field_for("" if rules.get("type") == "string" else None, {})
