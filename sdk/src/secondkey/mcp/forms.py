"""An MCP server's form as a question's schema.

A question takes only the flat schemas of MCP's specification. The official SDKs emit more than that: whatever
Pydantic or Zod make of a model. A rule that a question cannot hold is put into words for the reviewer.
"""

from typing import Any

from secondkey import values
from secondkey.mcp.messages import Message, object_in

TYPES = ("string", "number", "integer", "boolean", "array")
FORMATS = ("email", "uri", "date", "date-time")
KEPT = (
    *("type", "title", "description", "default", "enumNames"),
    *("minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems"),
)
IN_WORDS = {
    "pattern": "Must match the pattern {}.",
    "exclusiveMinimum": "Must be more than {}.",
    "exclusiveMaximum": "Must be less than {}.",
    "multipleOf": "Must be a multiple of {}.",
    "format": "Format: {}.",
    "const": "Must be {}.",
    "enum": "Must be one of {}.",
}


def as_question(form: Any) -> Any:
    """An optional field that no question can show is left out. For a required one, the server says why."""
    if not isinstance(form, dict):
        return form
    required = form.get("required") or []
    fields = {name: _field(field, form) for name, field in object_in(form, "properties").items()}
    return {key: form[key] for key in ("type", "title", "description", "required") if key in form} | {
        "properties": {name: field for name, field in fields.items() if name in required or _can_show(field)}
    }


def _can_show(field: Message) -> bool:
    return field.get("type") in TYPES and (field["type"] != "array" or bool(field.get("items")))


def _field(given: Any, form: Message) -> Message:
    source = _plain(given, form)
    field = {key: source[key] for key in KEPT if source.get(key) is not None}
    if source.get("format") in FORMATS:
        field["format"] = source.pop("format")
    if source.get("type") == "array":
        field["items"] = _choices(_plain(source.get("items"), form), titled_as="anyOf")
    elif choices := _choices(source, titled_as="oneOf"):
        return field | {"type": "string"} | choices
    rules = [words.format(_spelled(source[key])) for key, words in IN_WORDS.items() if key in source]
    if rules:
        field["description"] = " ".join([str(field.get("description", "")), *rules]).strip()
    return field


def _plain(given: Any, form: Message) -> Message:
    """Without the wrapping of an optional value or of a named enum."""
    field = dict(given) if isinstance(given, dict) else {}
    if isinstance(options := field.get("anyOf"), list):
        others = [option for option in options if option != {"type": "null"}]
        if len(others) == 1 and isinstance(others[0], dict) and "const" not in others[0]:
            del field["anyOf"]
            field = others[0] | field
    if isinstance(types := field.get("type"), list):
        field["type"] = next((each for each in types if each != "null"), None)
    return object_in(object_in(form, "$defs"), str(field.get("$ref")).removeprefix("#/$defs/")) | field


def _choices(field: Message, *, titled_as: str) -> Message:
    """Empty unless the field offers a choice among texts."""
    listed = [field["const"]] if "const" in field else field.get("enum")
    if isinstance(listed, list) and listed and all(isinstance(each, str) for each in listed):
        return {"enum": listed}
    options = field.get("oneOf") or field.get("anyOf")
    titled = [
        {key: option[key] for key in ("const", "title") if key in option}
        for option in (options if isinstance(options, list) else [])
        if isinstance(option, dict) and isinstance(option.get("const"), str)
    ]
    return {titled_as: titled} if titled else {}


def _spelled(value: Any) -> str:
    return value if isinstance(value, str) else values.dumps(value)
