"""The JSON Schema of arguments as a reviewer sees them: by name, complete, and with numbers as numbers."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from secondkey import durations, values
from secondkey.declarations import Declaration

DATE, TIME = "[0-9]{4}-[0-9]{2}-[0-9]{2}", "[0-9]{2}:[0-9]{2}"
# The server does not check `format`, so each gets a pattern that catches a slip.
PATTERNS = {
    "date": f"^{DATE}$",
    "date-time": f"^{DATE}([T ]{TIME}|$)",
    "time": f"^{TIME}",
    "duration": durations.PATTERN,
    "uuid": "^[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}$",
    "uri": "^[A-Za-z][A-Za-z0-9+.-]*:",
}
BOUNDS = {"ge": "minimum", "le": "maximum", "gt": "exclusiveMinimum", "lt": "exclusiveMaximum"}


def build(
    shown: dict[str, Any], declared: Mapping[str, Declaration], extra: Declaration | None
) -> dict[str, Any]:
    """`extra` describes any further argument. Without it, an edit can add none."""
    every = {name: declared[name] for name in shown if name in declared} | ({"**": extra} if extra else {})
    inputs: Any = [(name, "validation", each.adapter) for name, each in every.items() if each.adapter]
    schemas, definitions = TypeAdapter.json_schemas(inputs, by_alias=False, schema_generator=_AsShown)
    properties = {}
    for name in (name for name in shown if name in declared):
        properties[name] = schemas.get((name, "validation"), {})
        if properties[name] and not declared[name].accepts(shown[name]):
            # Such as `limit: int = None`. It must not stand in the way of an edit to another argument.
            properties[name] = {"anyOf": [properties[name], {"const": shown[name]}]}
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": schemas.get(("**", "validation"), {}) if extra else False,
        **definitions,
    }


class _AsShown(GenerateJsonSchema):
    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        result = super().generate_inner(schema)
        kind = result.get("format")
        if kind == "password" and result.keys() & {"minLength", "maxLength", "pattern"}:
            return {"anyOf": [result, {"const": values.MASK}]}
        if kind in PATTERNS and result.get("type") == "string":
            result.setdefault("pattern", PATTERNS[kind])
        return result

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> JsonSchemaValue:
        rules: Mapping[str, Any] = schema
        result: JsonSchemaValue = {"type": "number"}
        if (places := rules.get("decimal_places")) is not None:
            result["multipleOf"] = Decimal(10) ** -places
        if (digits := rules.get("max_digits")) is not None:
            limit = 10 ** (digits - (places or 0))
            result |= {"exclusiveMinimum": -limit, "exclusiveMaximum": limit}
        keywords = BOUNDS | {"multiple_of": "multipleOf"}
        return result | {word: rules[name] for name, word in keywords.items() if rules.get(name) is not None}

    def enum_schema(self, schema: core_schema.EnumSchema) -> JsonSchemaValue:
        return {key: rule for key, rule in super().enum_schema(schema).items() if key != "title"}

    def timedelta_schema(self, schema: core_schema.TimedeltaSchema) -> JsonSchemaValue:
        return {"type": "string", "format": "duration"}

    def dict_schema(self, schema: core_schema.DictSchema) -> JsonSchemaValue:
        result = super().dict_schema(schema)
        for pattern, of_values in result.pop("patternProperties", {}).items():
            result["propertyNames"] = result.get("propertyNames", {}) | {"pattern": pattern}
            result["additionalProperties"] = of_values
        return result

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        result = super().model_schema(schema)
        if schema.get("root_model"):
            return {"type": "object", "properties": {"root": result}, "required": ["root"]}
        return result

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        result = self.generate_inner(schema["schema"])
        is_loose_none = schema.get("default", ...) is None and schema["schema"]["type"] != "nullable"
        return {"anyOf": [result, {"type": "null"}]} if is_loose_none else result

    def field_is_required(self, field: Any, total: bool) -> bool:
        """A field that an edit left out would get a default that nobody saw."""
        return field["type"] != "typed-dict-field" or super().field_is_required(field, total)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> JsonSchemaValue:
        return {}
