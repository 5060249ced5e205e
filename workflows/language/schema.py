"""The JSON Schema of a definition. It is published for editors, and is the first check on saving."""

from typing import Any

from workflows.steps import TYPES
from workflows.steps.base import NAME, STEP_ID, StepType

COMMON = {
    "id": NAME,
    "type": {"enum": list(TYPES)},
    "name": {"type": "string", "description": "A title for people."},
    "description": {"type": "string"},
    "output": NAME | {"description": "A second name for this step's result."},
    "depends_on": {
        "type": ["array", "string"],
        "items": {"type": "string"},
        "description": "The ids of the steps before it. [] makes a root.",
    },
    "join": {"enum": ["all", "any"], "description": "With any, one predecessor that leads here is enough."},
    "on_error": STEP_ID,
}


def of_step(step_type: StepType) -> dict[str, Any]:
    return {
        "type": "object",
        "required": ["id", "type", *step_type.required],
        "additionalProperties": False,
        "properties": COMMON | step_type.properties,
    }


OUTLINE: dict[str, Any] = {
    "type": "object",
    "required": ["steps"],
    "additionalProperties": False,
    "properties": {
        "$schema": {"type": "string"},
        "steps": {
            "type": "array",
            "minItems": 1,
            "items": {"type": "object", "required": ["id", "type"]},
            "description": "A list of steps, each with an id and a type.",
        },
        "input_schema": {"type": "object", "description": "A JSON Schema that a run's input must fit."},
        "output": {"description": "The run's output, with placeholders. Default: the last step's result."},
        "distinct_approvers": {"type": "boolean", "description": "Each approval needs another person."},
    },
}


def published() -> dict[str, Any]:
    by_type = [
        {"if": {"properties": {"type": {"const": name}}}, "then": of_step(step_type)}
        for name, step_type in TYPES.items()
    ]
    step = OUTLINE["properties"]["steps"]["items"] | {
        "properties": {"type": COMMON["type"]},
        "allOf": by_type,
    }
    definition = OUTLINE | {
        "properties": OUTLINE["properties"] | {"steps": OUTLINE["properties"]["steps"] | {"items": step}}
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Secondkey workflow",
        "description": "A definition, by itself or under a name.",
        "$defs": {"definition": definition},
        "if": {"required": ["definition"]},
        "then": {"required": ["name"], "properties": {"definition": {"$ref": "#/$defs/definition"}}},
        "else": {"$ref": "#/$defs/definition"},
    }
