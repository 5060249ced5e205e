"""Questions, whose `response_schema` is the flat subset of JSON Schema that MCP's elicitation uses."""

from collections.abc import Callable, Iterator
from datetime import date, datetime
from typing import Any

from django.core.exceptions import ValidationError
from django.core.validators import URLValidator, validate_email

from core import schemas
from core.errors import Fault, Invalid
from reviews.models import Review

FREE_TEXT: dict[str, Any] = {
    "type": "object",
    "required": ["text"],
    "properties": {"text": {"type": "string", "title": "Your answer"}},
}
FORMATS: dict[str, Callable[[str], object]] = {
    "email": validate_email,
    "uri": URLValidator(),
    "date": date.fromisoformat,
    "date-time": datetime.fromisoformat,
}

_TEXTS = {"type": "array", "minItems": 1, "maxItems": 200, "items": {"type": "string"}}
_TITLED = _TEXTS | {
    "items": {
        "type": "object",
        "required": ["const"],
        "additionalProperties": False,
        "properties": {"const": {"type": "string"}, "title": {"type": "string"}},
    }
}
_FIELD = {
    "type": "object",
    "required": ["type"],
    "additionalProperties": False,
    "properties": {
        "type": {
            "enum": ["string", "number", "integer", "boolean", "array"],
            "description": "Fields cannot nest.",
        },
        "format": {"enum": list(FORMATS)},
        "enum": _TEXTS,
        "enumNames": _TEXTS,
        "oneOf": _TITLED,
        "items": {
            "type": "object",
            "additionalProperties": False,
            "properties": {"type": {"const": "string"}, "enum": _TEXTS, "anyOf": _TITLED},
        },
        **dict.fromkeys(["title", "description", "default", "minimum", "maximum"], True),
        **dict.fromkeys(["minLength", "maxLength", "minItems", "maxItems"], True),
    },
}
FLAT = {
    "required": ["properties"],
    "additionalProperties": False,
    "properties": {
        "type": {"const": "object"},
        "properties": {"type": "object", "maxProperties": 50, "additionalProperties": _FIELD},
        "additionalProperties": {"type": "boolean"},
        **dict.fromkeys(["required", "title", "description", "$schema"], True),
    },
}


def choices_in(field: Any) -> list[tuple[str, str]]:
    """The values that a field offers, each with its title."""
    source = field.get("items", {}) if field["type"] == "array" else field
    titled = [
        (each["const"], each.get("title", each["const"]))
        for each in source.get("oneOf", source.get("anyOf", []))
    ]
    values = source.get("enum", [])
    names = field.get("enumNames", values)
    return titled or list(zip(values, names if len(names) == len(values) else values, strict=True))


def check_schema(schema: dict[str, Any]) -> None:
    faults = schemas.faults(schema, FLAT) or schemas.faults_in_schema(schema) or list(_unanswerable(schema))
    if faults:
        raise Invalid.listing([fault.under("response_schema") for fault in faults])


def check_answer(review: Review, answer: Any) -> None:
    if review.response_schema is None:
        if answer in (None, "", {}):
            raise Invalid.at("answer", "A question is approved by answering it.", code="invalid_answer")
        return
    schema = review.response_schema | {"type": "object", "additionalProperties": False}
    if faults := schemas.faults(answer, schema) or list(_misformatted(answer, schema)):
        raise Invalid.listing([fault.under("answer") for fault in faults], code="invalid_answer")


def _unanswerable(schema: dict[str, Any]) -> Iterator[Fault]:
    for name in set(schema.get("required", [])) - schema["properties"].keys():
        yield Fault("required", f'"{name}" is not among the properties.')
    for name, field in schema["properties"].items():
        if field["type"] == "array" and not choices_in(field):
            yield Fault(f"properties.{name}.items", "A list needs its choices, as enum or anyOf.")


def _misformatted(answer: dict[str, Any], schema: dict[str, Any]) -> Iterator[Fault]:
    for name, value in answer.items():
        if isinstance(value, str) and (format := schema["properties"][name].get("format")):
            try:
                FORMATS[format](value)
            except (ValidationError, ValueError):
                yield Fault(name, f"Not a valid {format}.")
