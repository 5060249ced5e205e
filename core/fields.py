from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.db import models

from core import documents, exactjson
from core.errors import Invalid


class ExactJSONField(models.Field):
    """JSON in a text column, because jsonb reorders keys and respells numbers. None is NULL."""

    empty_strings_allowed = False

    def get_internal_type(self) -> str:
        return "TextField"

    def from_db_value(self, value: str | None, *_: Any) -> Any:
        return None if value is None else exactjson.loads(value)

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else exactjson.dumps(value)

    # dumpdata and loaddata carry the JSON as text, which keeps their floats away from it.
    def value_to_string(self, obj: models.Model) -> str:
        return exactjson.dumps(self.value_from_object(obj))

    def to_python(self, value: Any) -> Any:
        return exactjson.loads(value) if isinstance(value, str) else value

    def formfield(self, *args: Any, **kwargs: Any) -> forms.Field | None:
        return super().formfield(**{"form_class": DocumentField, **kwargs})


class Typed(str):
    """What a person typed, as opposed to a JSON string."""


class DocumentField(forms.Field):
    """A text box for JSON or YAML."""

    widget = forms.Textarea(attrs={"class": "sk-input sk-code", "spellcheck": "false", "wrap": "off"})
    empty_values = [None]

    def __init__(
        self, *, parse: Any = documents.parse, as_yaml: bool = False, rows: int = 10, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.parse = parse
        self.write = documents.to_yaml if as_yaml else exactjson.readable
        if isinstance(self.widget, forms.Textarea):
            self.widget.attrs["rows"] = rows

    def prepare_value(self, value: Any) -> str:
        if isinstance(value, Typed):
            return value
        return "" if value is None else self.write(value)

    def bound_data(self, data: Any, initial: Any) -> Any:
        return initial if self.disabled else Typed(data or "")

    def to_python(self, value: Any) -> Any:
        if self.disabled:
            return value
        try:
            return self.parse(value) if value and value.strip() else None
        except Invalid as error:
            raise ValidationError(error.detail) from None


def validate_name(name: str) -> None:
    if not name.isprintable() or name != name.strip():
        raise ValidationError("A name cannot hold invisible characters, or begin or end with a space.")
