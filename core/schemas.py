"""JSON Schema over exact numbers. It fetches nothing, and no pattern can hang it."""

from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from typing import Any

import regex
from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from core import exactjson
from core.errors import Fault, dotted, suggest

PATTERN_SECONDS = 0.25
MAX_FAULTS = 50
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


def _is_integer(checker: Any, value: Any) -> bool:
    return value == value.to_integral_value() if isinstance(value, Decimal) else type(value) is int


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and not regex.search(pattern, value, timeout=PATTERN_SECONDS):
        yield ValidationError("no match")


_Validator = validators.extend(
    Draft202012Validator,
    {"pattern": _pattern},
    type_checker=Draft202012Validator.TYPE_CHECKER.redefine("integer", _is_integer),
)


def faults_in_schema(schema: Any) -> Iterator[Fault]:
    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        yield Fault(dotted(tuple(error.absolute_path)), f"Not valid JSON Schema: {error.message[:200]}.")
    for path, leaf in exactjson.leaves(schema):
        if path[-1:] == ("$ref",) and isinstance(leaf, str) and not leaf.startswith("#"):
            yield Fault(
                dotted(path), "A schema can refer only to itself.", 'Copy the other one into "$defs".'
            )
        elif path[-1:] == ("$ref",) and isinstance(leaf, str) and not _is_schema_at(leaf, schema):
            yield Fault(dotted(path), f'There is no schema at "{leaf}".', "Check the pointer.")
        elif len(path) > 1 and path[-1] == "$schema":
            yield Fault(dotted(path), '"$schema" can stand only at the top.', "Remove it.")
        elif "patternProperties" in path:
            yield Fault(
                dotted(path), "patternProperties is not supported.", "Use propertyNames with a pattern."
            )
            return


def _is_schema_at(reference: str, schema: Any) -> bool:
    try:
        target = Registry().resolver_with_root(DRAFT202012.create_resource(schema)).lookup(reference).contents
        Draft202012Validator.check_schema(target)
    except (Unresolvable, SchemaError, AttributeError, TypeError, ValueError):
        return False
    return True


def faults(value: Any, schema: Any) -> list[Fault]:
    """Where the value departs from the schema. A schema that cannot be applied is a fault too."""
    if isinstance(schema, dict):
        # With it, a "$ref" to the top would switch back to the stock validator.
        schema = {key: rule for key, rule in schema.items() if key != "$schema"}
    try:
        errors = islice(_Validator(schema, registry=Registry()).iter_errors(value), MAX_FAULTS)
        return list(dict.fromkeys(fault for error in errors for fault in _explained(error)))
    except TimeoutError:
        return [Fault("", "A pattern in the schema took too long on this value.")]
    except (Unresolvable, ArithmeticError, RecursionError, regex.error) as error:
        return [Fault("", f"The schema could not be applied to this value ({type(error).__name__}).")]


def _explained(error: Any) -> Iterator[Fault]:
    path, rule, schema = tuple(error.absolute_path), error.validator_value, error.schema
    hint = schema.get("description", "") if isinstance(schema, dict) else ""
    match error.validator:
        case "required":
            for key in rule:
                if key not in error.instance:
                    described = schema.get("properties", {}).get(key)
                    hint = described.get("description", "") if isinstance(described, dict) else ""
                    yield Fault(dotted((*path, key)), "This is required.", hint)
        case "additionalProperties":
            known = schema.get("properties", {})
            for key in islice((key for key in error.instance if key not in known), MAX_FAULTS):
                yield Fault(dotted((*path, key)), "Unknown key.", suggest(key, known))
        case "type":
            names = [TYPE_NAMES[name] for name in ([rule] if isinstance(rule, str) else rule)]
            yield Fault(dotted(path), f"Expected {' or '.join(names)}.", hint)
        case "enum":
            yield Fault(dotted(path), f"Expected one of: {', '.join(map(exactjson.dumps, rule))}.", hint)
        case "anyOf" if len(main := main_alternatives(rule)) == 1 and isinstance(main[0], dict):
            causes = [
                each for each in error.context if [*each.relative_schema_path][:1] == [rule.index(main[0])]
            ]
            if not causes:
                yield Fault(dotted(path), "Not an allowed value.", hint)
            for cause in causes:
                yield from _explained(cause)
        case "pattern" if example := example_for(schema):
            yield Fault(dotted(path), f"Expected {example[0].lower()}{example[1:]}", hint)
        case keyword:
            yield Fault(dotted(path), MESSAGES.get(keyword, "Not an allowed value.").format(rule), hint)
