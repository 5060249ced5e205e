"""Forms that edit a call's arguments. Values travel as text, so no digit meets a browser's floats."""

import copy
from itertools import islice
from typing import Any

from django import forms
from django.utils.text import normalize_newlines

from core import display, exactjson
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
        text = super().clean(value)
        if not exactjson.NUMBER.fullmatch(text):
            raise forms.ValidationError("Enter a number such as 1250 or 12.50, with no commas or units.")
        return DocumentField(parse=exactjson.parse).clean(text)


class FieldsForm(forms.Form):
    """One input for each value, of that value's type."""

    mode = "fields"

    def __init__(self, arguments: dict[str, Any], data: Any = None) -> None:
        super().__init__(data, label_suffix="")
        self.original = arguments
        self.paths: dict[str, Path] = {}
        for index, (path, value) in enumerate(exactjson.leaves(arguments)):
            self.paths[f"value-{index}"] = path
            self.fields[f"value-{index}"] = _field_for(value, display.exposed(dotted(path)))

    def clean(self) -> None:
        # A missing input would otherwise read as "make this text empty".
        if any(name not in self.data for name in self.fields):
            raise forms.ValidationError("The form was incomplete. Reload the page and edit again.")

    def arguments(self) -> dict[str, Any]:
        edited = copy.deepcopy(self.original)
        for name, (*parents, last) in self.paths.items():
            container: Any = edited
            for key in parents:
                container = container[key]
            container[last] = self.cleaned_data[name]
        return edited


class JSONForm(forms.Form):
    """For adding and removing fields, and for payloads too large for a form."""

    mode = "json"
    json = DocumentField(label="Arguments, as JSON", parse=exactjson.parse)

    def __init__(self, arguments: dict[str, Any], data: Any = None) -> None:
        super().__init__(data, initial={"json": arguments}, label_suffix="")

    def clean_json(self) -> dict[str, Any]:
        if not isinstance(self.cleaned_data["json"], dict):
            raise forms.ValidationError("The arguments must be an object: { … }.")
        return self.cleaned_data["json"]

    def arguments(self) -> dict[str, Any]:
        return self.cleaned_data["json"]


def editor(mode: str, arguments: dict[str, Any], data: Any = None) -> FieldsForm | JSONForm:
    fits = arguments and len(list(islice(exactjson.leaves(arguments), MAX_FIELDS + 1))) <= MAX_FIELDS
    return (FieldsForm if fits and mode == FieldsForm.mode else JSONForm)(arguments, data)


def _field_for(value: Any, label: str) -> forms.Field:
    if isinstance(value, str):
        return TextField(label=label, initial=value)
    if isinstance(value, bool):
        choices = [("true", "true"), ("false", "false")]
        return forms.TypedChoiceField(
            label=label, initial=str(value).lower(), choices=choices, coerce="true".__eq__
        )
    if exactjson.is_number(value):
        return NumberField(label=label, initial=value)
    hint = 'As JSON: 5, "text", [1, 2]. Empty means null.'
    widget = forms.TextInput()
    return DocumentField(
        label=label, initial=value, required=False, parse=exactjson.parse, widget=widget, help_text=hint
    )
