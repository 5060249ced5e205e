"""A call's arguments: as they are shown, and as an edit reaches Pydantic AI and then the tool."""

from contextlib import suppress
from typing import Any

from pydantic import ValidationError
from pydantic_ai import (
    RunContext,
    ToolCallPart,
)
from pydantic_core import to_jsonable_python

from secondkey import edits, values
from secondkey.arguments import Arguments
from secondkey.errors import UnusableEdit
from secondkey.review import Review
from secondkey.signatures import Signature

UNVALIDATED = "unvalidated"


def function_schema(ctx: RunContext[Any], call: ToolCallPart) -> Any:
    """None for a tool that is known only by its JSON Schema."""
    tool: Any = (ctx.tool_manager.tools or {}).get(call.tool_name) if ctx.tool_manager else None
    while hasattr(tool, "source_tool"):
        tool = tool.source_tool
    schema = getattr(getattr(tool, "call_func", None), "__self__", None)
    is_typed = getattr(schema, "parameter_fields", None) or getattr(schema, "single_arg_name", None)
    return schema if is_typed else None


def validated_arguments(
    ctx: RunContext[Any], call: ToolCallPart, validated: dict[str, Any]
) -> Arguments | None:
    with suppress(TypeError):
        if function := function_schema(ctx, call):
            return Arguments.of(Signature(function.function), validated)
    return None


def edited_input(ctx: RunContext[Any], function: Any, call: ToolCallPart, review: Review) -> Any:
    raw, only = call.args_as_dict(), function.single_arg_name
    try:
        validated = function.validator.validate_json(call.args_as_json_str(), context=ctx.validation_context)
        arguments = Arguments.of(Signature(function.function), validated)
        approved = arguments.approved(review.data["arguments"])
    except (ValidationError, TypeError, UnusableEdit):
        return call.args  # The edit is applied again before the call runs, and refused there.
    if not only:
        return values.dumps(values.to_json(arguments.as_input(approved, raw), "input"))
    # A tool whose one parameter is a model takes that model's fields as its input.
    wrapped = arguments.as_input(approved, raw if raw.keys() == {only} else {only: raw})
    return values.dumps(values.to_json(next(iter(wrapped.values())), "input"))


def as_approved(args: dict[str, Any], review: Review) -> dict[str, Any]:
    """For a review that shows Pydantic AI's own JSON. A generated default may differ by now."""
    if review.checkpoint == UNVALIDATED:
        return args
    approved = dict(args)
    for name, value in review.data["arguments"].items():
        if name in args and not edits.same(_shown(args[name]), value):
            with suppress(TypeError, ValueError):  # The comparison below then refuses it.
                approved[name] = edits.applied(value, args[name], name)
    if not edits.same(_shown(approved), review.data["arguments"]):
        raise UnusableEdit("After validation its arguments differ from those that were approved.")
    return approved


def jsonable(value: Any) -> Any:
    return to_jsonable_python(value, serialize_unknown=True, bytes_mode="base64")


def _shown(value: Any) -> Any:
    return values.to_json(jsonable(value), "argument", lenient=True)


def override_args(call: ToolCallPart, review: Review) -> dict[str, Any]:
    """The model's own arguments with only the edit's changes: validating a value twice can change it."""
    raw, before, after = call.args_as_dict(), review.original_arguments, review.arguments
    match list(before.values()), list(after.values()):
        case [dict(inner_before)], [dict(inner_after)] if not before.keys() & raw.keys():
            before, after = inner_before, inner_after  # One parameter that is a model.
    return _merged(raw, before, after)


def _merged(raw: Any, before: Any, after: Any) -> Any:
    if not all(isinstance(each, dict) for each in (raw, before, after)):
        return after
    changed = {
        key: _merged(raw.get(key), before.get(key), value)
        for key, value in after.items()
        if key not in before or not edits.same(before[key], value)
    }
    return {key: value for key, value in raw.items() if key in after or key not in before} | changed


def published_schema(ctx: RunContext[Any], call: ToolCallPart, arguments: dict[str, Any]) -> dict[str, Any]:
    tool = (ctx.tool_manager.tools or {}).get(call.tool_name) if ctx.tool_manager else None
    schema = tool.tool_def.parameters_json_schema if tool else {}
    # A typed tool's schema describes the model's input, whose names can differ from those shown.
    fits = not function_schema(ctx, call) or arguments.keys() <= schema.get("properties", {}).keys()
    return schema if fits else {}
