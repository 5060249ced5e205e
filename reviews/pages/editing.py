"""Forms that edit a call's arguments. Values travel as text, so no digit meets a browser's floats."""

import copy
from itertools import islice
from typing import Any

from django import forms
from django.utils.html import escape
from django.utils.text import normalize_newlines

from core import display, exactjson, schemas
from core.errors import Path, dotted
from core.fields import DocumentField

MAX_FIELDS = 100
LONG_TEXT = 80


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
    """An input shows only so much, and cannot mark a hidden character."""
    return len(text) <= 10 * LONG_TEXT and text.count("\n") < 8 and display.exposed(text) == text


class FieldsForm(forms.Form):
    """One input for each value, of that value's type."""

    mode = "fields"

    def __init__(self, arguments: dict[str, Any], data: Any = None, schema: Any = None) -> None:
        super().__init__(data, label_suffix="")
        self.original = arguments
        texts = (leaf for _, leaf in exactjson.leaves(arguments) if isinstance(leaf, str))
        self.is_hard_to_read = not all(fits_an_input(text) and "   " not in text for text in texts)
        self.paths: dict[str, Path] = {}
        self.addable: set[str] = set()
        present = dict(exactjson.leaves(arguments))
        absent = {
            (name,): about
            for name, about in _rules_for(schema, ()).get("properties", {}).items()
            if name not in arguments
        }
        for index, path in enumerate([*present, *absent][: 2 * MAX_FIELDS]):
            key, about = f"value-{index}", _rules_for(schema, path)
            field = _field_for(present[path], about) if path in present else _blank_field(about)
            field.label = display.exposed(dotted(path)) + ("" if path in present else " (not set)")
            field.help_text = escape(_described(about)) or field.help_text
            self.paths[key], self.fields[key] = path, field
            self.addable |= {key} if path in absent else set()

    def clean(self) -> None:
        # A missing input would otherwise read as "make this text empty".
        if any(name not in self.data for name in self.fields):
            raise forms.ValidationError("The form was incomplete. Reload the page and edit again.")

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
    is_hard_to_read = True
    json = DocumentField(label="Arguments, as JSON", parse=exactjson.parse)

    def __init__(self, arguments: dict[str, Any], data: Any = None) -> None:
        super().__init__(data, initial={"json": arguments}, label_suffix="")

    def clean_json(self) -> dict[str, Any]:
        if not isinstance(self.cleaned_data["json"], dict):
            raise forms.ValidationError("The arguments must be an object: { … }.")
        return self.cleaned_data["json"]

    def arguments(self) -> dict[str, Any]:
        return self.cleaned_data["json"]


def editor(
    mode: str, arguments: dict[str, Any], data: Any = None, *, schema: Any = None
) -> FieldsForm | JSONForm:
    fits = arguments and len(list(islice(exactjson.leaves(arguments), MAX_FIELDS + 1))) <= MAX_FIELDS
    return (
        FieldsForm(arguments, data, schema) if fits and mode == FieldsForm.mode else JSONForm(arguments, data)
    )


def _rules_for(schema: Any, path: Path) -> dict[str, Any]:
    for part in path:
        if isinstance(schema, dict):
            schema = schema.get("items") if isinstance(part, int) else schema.get("properties", {}).get(part)
    return schema if isinstance(schema, dict) else {}


def _described(rules: dict[str, Any]) -> str:
    limits = [
        message.format(rules[keyword]) for keyword, message in schemas.MESSAGES.items() if keyword in rules
    ]
    return " ".join(filter(None, [rules.get("title"), rules.get("description"), *limits]))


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
    hint = 'As JSON: 5, "text", [1, 2].'
    return DocumentField(
        initial=value, required=False, parse=exactjson.parse, widget=forms.TextInput(), help_text=hint
    )


def _blank_field(rules: dict[str, Any]) -> forms.Field:
    """For a field that the schema has and the call does not. Left empty, it stays out."""
    if "enum" in rules or rules.get("type") == "boolean":
        return _one_of(rules.get("enum", [True, False]), "")
    if rules.get("type") in ("number", "integer"):
        return NumberField(initial="", required=False)
    return _field_for("" if rules.get("type") == "string" else None, {})
