"""Schemas as jsonschema-rs applies them. Only the child process runs this."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any
from urllib.parse import quote, unquote

import jsonschema_rs

from core.errors import Fault, Path, dotted
from core.schemas import patterns
from core.schemas.wording import MAX_FAULTS, explain, follow, shortened

OLDER_DRAFTS = {
    "draft-06": jsonschema_rs.Draft6Validator,
    "draft-07": jsonschema_rs.Draft7Validator,
    "2019-09": jsonschema_rs.Draft201909Validator,
}
BY_NAME = {"properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies"}
HOLD_DATA = {"const", "enum", "default", "examples"}
COUNTS = [f"{end}{what}" for end in ("min", "max") for what in ("Length", "Items", "Properties", "Contains")]
UNUSABLE = (ValueError, jsonschema_rs.ReferencingError)


def faults_in_schema(schema: Any) -> list[Fault]:
    if not isinstance(schema, dict | bool):
        return [Fault("", "Not valid JSON Schema: it must be an object.")]
    if found := _listed(_faults_in_parts(schema)):
        return found
    try:
        _compile(schema)
    except UNUSABLE as error:
        place = dotted(tuple(getattr(error, "instance_path", ())))
        return _listed([Fault(place, f"Not valid JSON Schema: {_said(error)}.")])
    return []


def faults(value: Any, schema: Any, *, only_first: bool) -> list[Fault]:
    """The validator builds all its errors before it gives any, so a large value gets only the first."""
    try:
        validator = _compile(schema)
        if validator.is_valid(value):
            return []
        errors = _first_error(validator, value) if only_first else _all_errors(validator, value)
        found = _listed(fault for error in errors for fault in explain(error, value, schema))
    except UNUSABLE as error:
        return [Fault("", f"The schema could not be applied to this value: {_said(error)}.")]
    return found or [Fault("", "Not an allowed value.")]


def _all_errors(validator: Any, value: Any) -> list[Any]:
    """What is wrong with the fields that are there comes before the fields that are missing."""
    return sorted(validator.iter_errors(value), key=lambda error: error.schema_path[-1:] == ["required"])


def _compile(schema: Any) -> Any:
    """As 2020-12 wherever it can be: an older draft would ignore the keywords beside a "$ref"."""
    declared = str(schema.pop("$schema", "")) if isinstance(schema, dict) else ""
    for _, part in _subschemas(schema):
        _normalise(part)
    draft: Any = jsonschema_rs.Draft202012Validator
    if declared and not jsonschema_rs.meta.is_valid(schema):
        draft = next((older for name, older in OLDER_DRAFTS.items() if name in declared), draft)
    return draft(
        schema,
        offline=True,
        validate_formats=False,
        mask="this",
        keywords={"pattern": patterns.Pattern},
        pattern_options=jsonschema_rs.RegexOptions(),  # For patternProperties. This engine never backtracks.
    )


def _normalise(part: dict[str, Any]) -> None:
    """Respell what stored schemas may hold and the validator refuses, such as "#/$defs/Page[Order]"."""
    for keyword in ("$ref", "$dynamicRef", "$id"):
        if isinstance(part.get(keyword), str):
            part[keyword] = quote(unquote(part[keyword]), safe="#/$:?=&@+")
    for keyword in COUNTS:
        if isinstance(part.get(keyword), int) and part[keyword] > 2**53:
            part[keyword] = 2**53


def _subschemas(schema: Any, path: Path = ()) -> Iterator[tuple[Path, dict[str, Any]]]:
    if isinstance(schema, list):
        for index, item in enumerate(schema):
            yield from _subschemas(item, (*path, index))
    elif isinstance(schema, dict):
        yield path, schema
        for keyword, rule in schema.items():
            if keyword in BY_NAME and isinstance(rule, dict):
                for name, item in rule.items():
                    yield from _subschemas(item, (*path, keyword, name))
            elif keyword not in HOLD_DATA:
                yield from _subschemas(rule, (*path, keyword))


def _faults_in_parts(schema: Any) -> Iterator[Fault]:
    references: dict[str, Path] = {}
    for path, part in _subschemas(schema):
        if path and "$schema" in part:
            yield Fault(dotted((*path, "$schema")), '"$schema" can stand only at the top.', "Remove it.")
        if isinstance(part.get("$ref"), str):
            references.setdefault(part["$ref"], (*path, "$ref"))
    for reference, path in references.items():
        if not reference.startswith("#"):
            yield Fault(
                dotted(path), "A schema can refer only to itself.", 'Copy the other one into "$defs".'
            )
        elif reference.startswith("#/") and not _is_schema_at(reference, schema):
            yield Fault(dotted(path), f'There is no schema at "{reference}".', "Check the pointer.")


def _is_schema_at(pointer: str, root: dict[str, Any]) -> bool:
    parts = [part.replace("~1", "/").replace("~0", "~") for part in unquote(pointer).split("/")[1:]]
    target = follow(root, parts)[1]
    if not isinstance(target, dict):
        return isinstance(target, bool)
    is_valid = jsonschema_rs.meta.is_valid
    return is_valid(target) or is_valid(target | {"$schema": "http://json-schema.org/draft-07/schema#"})


def _first_error(validator: Any, value: Any) -> Iterator[jsonschema_rs.ValidationError]:
    try:
        validator.validate(value)
    except jsonschema_rs.ValidationError as error:
        yield error


def _listed(faults: Iterable[Fault]) -> list[Fault]:
    return list(dict.fromkeys(map(shortened, islice(faults, MAX_FAULTS))))


def _said(error: Exception) -> str:
    if not isinstance(error, jsonschema_rs.ValidationError):
        return str(error)[:200]
    if error.kind.name == "anyOf":
        return _said(error.kind.as_dict()["context"][0][0])
    return error.message.removeprefix("Failed to instantiate keyword class 'pattern': error: ")[:200]
