"""The call behind an interruption: its tool, and its arguments as shown and as approved."""

from dataclasses import dataclass, replace
from typing import Any, get_origin

from agents import (
    FunctionTool,
    ModelBehaviorError,
    RunContextWrapper,
    ToolApprovalItem,
)
from agents.tool_context import ToolContext

from secondkey import adapting, hints, values
from secondkey.arguments import Arguments
from secondkey.errors import UnusableEdit
from secondkey.review import Review
from secondkey.signatures import Signature


@dataclass(frozen=True)
class ValidatedCall:
    """A function tool's call, as the SDK would make it. Only the SDK's private interface gives that."""

    prepared: Any
    signature: Signature
    context: dict[str, None]  # The parameter that takes the run's context, if there is one.
    arguments: Arguments

    @classmethod
    def of(cls, tool: FunctionTool, item: ToolApprovalItem) -> "ValidatedCall | None":
        """None if only the model's own input can be shown. Raises ModelBehaviorError if that is invalid."""
        tool = getattr(tool.on_invoke_tool, "unwatched_tool", tool)
        invoker: Any = tool.on_invoke_tool
        if not (function := getattr(tool, "__wrapped__", None)) or is_agent(tool):
            return None
        input = item.arguments or "{}"
        prepared = invoker.prepare_arguments(input, tool.name).owner(input, tool.name)
        signature = Signature(function)
        context = dict.fromkeys(name for name, each in signature.annotations.items() if _is_context(each))
        try:
            by_name = signature.by_name(signature.signature.bind(*context, *prepared.args, **prepared.kwargs))
            variadic = {
                name: () for name, each in signature.parameters.items() if each.kind is each.VAR_POSITIONAL
            }
            by_name = {
                name: value for name, value in (by_name | variadic | by_name).items() if name not in context
            }
            return cls(prepared, signature, context, Arguments.of(signature, by_name))
        except TypeError:
            return None


def prepare(item: ToolApprovalItem, review: Review) -> Any:
    """The SDK's record of the call with the approved values, so that they are not validated a second time."""
    if not adapting.shows_validated(review):
        return None
    try:
        if not ((tool := function_tool_of(item)) and (call := ValidatedCall.of(tool, item))):
            raise UnusableEdit("Its tool has changed since the review.")
        bound = call.signature.bind(call.arguments.approved(review.data["arguments"]) | call.context)
    except (ModelBehaviorError, TypeError) as error:
        raise UnusableEdit(f"The approved arguments do not fit the function: {error}") from error
    input = values.dumps(review.data["arguments"])
    return replace(
        call.prepared, arguments=input, args=list(bound.args[len(call.context) :]), kwargs=bound.kwargs
    )


def function_tool_of(item: ToolApprovalItem) -> FunctionTool | None:
    """None for a hosted, shell or MCP tool."""
    own = (tool for tool in item.agent.tools if isinstance(tool, FunctionTool))
    return next((tool for tool in own if tool.qualified_name == item.qualified_name), None)


def identity(item: ToolApprovalItem) -> tuple[str | None, str | None, str | None]:
    """With the arguments, since calls of different agents can have one id."""
    return item.qualified_name, item.call_id, item.arguments


def _is_context(annotation: Any) -> bool:
    bare = hints.bare(annotation)
    return (get_origin(bare) or bare) in (RunContextWrapper, ToolContext)


def is_agent(tool: FunctionTool) -> bool:
    """An agent as a tool pauses and resumes inside its call."""
    return getattr(tool, "_is_agent_tool", False)


def raw_arguments(item: ToolApprovalItem) -> dict[str, Any]:
    if item.arguments is None:
        raw: Any = item.raw_item
        whole = raw if isinstance(raw, dict) else raw.model_dump(mode="json", exclude_none=True)
        return {name: value for name, value in whole.items() if name not in ("id", "call_id", "status")}
    return parsed_arguments(item.arguments)


def parsed_arguments(text: str) -> dict[str, Any]:
    try:
        parsed = values.loads(text or "{}")
    except ValueError:
        parsed = None
    return parsed if isinstance(parsed, dict) else {"input": text}
