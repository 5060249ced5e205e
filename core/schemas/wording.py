"""What a schema asks of a value, in words for a person."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Any

import simplejson

from core.errors import Fault, Path, dotted, suggest

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError

MAX_FAULTS = 50
MAX_FAULT_CHARS = 2000
TYPE_NAMES = {
    "string": "text",
    "number": "a number",
    "integer": "a whole number",
    "boolean": "true or false",
    "object": "an object with named fields",
    "array": "a list",
    "null": "null",
}
# These never quote the value, which may be large or secret.
MESSAGES = {
    "minimum": "Must be at least {}.",
    "maximum": "Must be at most {}.",
    "exclusiveMinimum": "Must be more than {}.",
    "exclusiveMaximum": "Must be less than {}.",
    "multipleOf": "Must be a multiple of {}.",
    "minLength": "Must have at least {} characters.",
    "maxLength": "Must have at most {} characters.",
    "minItems": "Must have at least {} items.",
    "maxItems": "Must have at most {} items.",
    "minProperties": "Must have at least {} fields.",
    "pattern": "Must match the pattern {}.",
    "const": "Must be {}.",
}
FORMAT_EXAMPLES = {
    "date": "A date, such as 2026-01-31.",
    "date-time": "A date and time, such as 2026-01-31T09:30:00+00:00.",
    "time": "A time, such as 09:30:00.",
    "duration": "A duration, such as PT90M for 90 minutes or P2D for 2 days.",
    "uuid": "A UUID.",
    "uri": "A full URL, such as https://example.com/.",
}


def example_for(schema: dict[str, Any]) -> str:
    """It says more to a person than the pattern that enforces the format."""
    return FORMAT_EXAMPLES.get(schema.get("format", ""), "")


def main_alternatives(alternatives: list[Any]) -> list[Any]:
    """Without those that only let one more value through, such as null."""
    return [
        each
        for each in alternatives
        if not (isinstance(each, dict) and (each.keys() == {"const"} or each.get("type") == "null"))
    ]


def shortened(fault: Fault) -> Fault:
    """A key, a description or a list of choices can be as large as the request."""
    return Fault(*(text if len(text) <= MAX_FAULT_CHARS else text[:MAX_FAULT_CHARS] + "…" for text in fault))


def explain(error: "ValidationError", value: Any, root: Any) -> Iterator[Fault]:
    path, _ = follow(value, error.instance_path)
    *place, keyword = error.schema_path or [""]
    schema = follow(root, place)[1]
    schema = schema if isinstance(schema, dict) else {}
    rule, hint, kind = schema.get(keyword), schema.get("description", ""), error.kind.as_dict()
    match error.kind.name:
        case "required":
            described = schema.get("properties", {}).get(kind["property"])
            hint = described.get("description", "") if isinstance(described, dict) else ""
            yield Fault(dotted((*path, kind["property"])), "This is required.", hint)
        case "additionalProperties" | "unevaluatedProperties":
            yield from _unknown_keys(path, kind["unexpected"], schema)
        case "falseSchema" if keyword == "additionalProperties" and rule is False:
            yield from _unknown_keys(path, follow(value, path)[1], schema)
        case "propertyNames":
            yield from explain(kind["error"], value, root)
        case "type":
            types = [rule] if isinstance(rule, str) else rule or kind["types"]
            yield Fault(dotted(path), f"Expected {' or '.join(TYPE_NAMES[name] for name in types)}.", hint)
        case "enum":
            choices = (simplejson.dumps(each, ensure_ascii=False) for each in rule or kind["options"])
            yield Fault(dotted(path), f"Expected one of: {', '.join(choices)}.", hint)
        case "anyOf" if rule and len(main := main_alternatives(rule)) == 1 and isinstance(main[0], dict):
            for cause in kind["context"][rule.index(main[0])]:
                yield from explain(cause, value, root)
        case "pattern" if example := example_for(schema):
            yield Fault(dotted(path), f"Expected {example[0].lower()}{example[1:]}", hint)
        case name if name in MESSAGES and name in schema:
            yield Fault(dotted(path), MESSAGES[name].format(schema[name]), hint)
        case _:
            yield Fault(dotted(path), "Not an allowed value.", hint)


def follow(document: Any, parts: Any) -> tuple[Path, Any]:
    """The path with keys as text and indexes as numbers, and what stands there, or None."""
    path: list[str | int] = []
    for part in parts:
        key: Any = int(part) if isinstance(document, list) and str(part).isdecimal() else str(part)
        if isinstance(part, int) and isinstance(document, dict) and key not in document:
            # The validator reports the key "007" as the number 7.
            key = next((each for each in document if each.lstrip("0") == key.lstrip("0")), key)
        parent, document = document, None
        with suppress(LookupError, TypeError):
            document = parent[key]
        path.append(key)
    return tuple(path), document


def _unknown_keys(path: Path, keys: Any, schema: dict[str, Any]) -> Iterator[Fault]:
    for key in islice(keys, MAX_FAULTS):
        yield Fault(dotted((*path, key)), "Unknown key.", suggest(key, schema.get("properties", {})))
