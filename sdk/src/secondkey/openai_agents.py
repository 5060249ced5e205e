"""The OpenAI Agents SDK: each call to a tool with `needs_approval` becomes a review."""

import copy
from contextvars import ContextVar
from typing import Any

from agents import (
    Agent,
    FunctionTool,
    Runner,
    RunResult,
    RunState,
    ToolApprovalItem,
    ToolCallOutputItem,
    ToolOutputFileContent,
    ToolOutputImage,
    ToolOutputText,
)
from agents.tool import (
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext

from secondkey import adapting, flows, values
from secondkey.adapting import Case, Ruling
from secondkey.flows import Flow, Invoke
from secondkey.gate import Gate
from secondkey.review import Status

# The claims that this task's resume holds, by tool and call id. A call takes its own out as it starts.
_claims: ContextVar[tuple[Gate, dict[tuple[str, str], Ruling]]] = ContextVar("secondkey.claims")


class Approvals(adapting.Adapter):
    async def run(self, agent: Agent[Any], input: Any, *, run_id: str, **kwargs: Any) -> RunResult:
        """`Runner.run`, to the end, or with `interruptions` in the result once the wait is over.

        `input` may be a saved RunState. That has no id of its own, so give the same `run_id` again.
        """
        return await self.gate.run_async(self._drive(agent, input, run_id, kwargs))

    def _drive(self, agent: Agent[Any], input: Any, run_id: str, kwargs: dict[str, Any]) -> Flow[RunResult]:
        def run(given: Any) -> Invoke:
            return Invoke(lambda: Runner.run(agent, given, **kwargs))

        result: RunResult | None = None if isinstance(input, RunState) else (yield run(input))
        while result is None or result.interruptions:
            state = result.to_state() if result else input
            items, cases = state.get_interruptions(), []
            for item in items:
                cases.append((yield from self._open(item, run_id)))
            decided = [
                pair
                for pair in zip(items, (yield from self.decided(cases)), strict=True)
                if not adapting.is_pending(pair[1])
            ]
            if result and not decided:
                break
            result = yield from self._resume(state, decided, run(state))
        return result

    def _open(self, item: ToolApprovalItem, run_id: str) -> Flow[Case]:
        tool, arguments = _function_tool(item), _arguments(item)
        key = adapting.key_for("openai-agents", run_id, item.call_id, item.qualified_name, arguments)
        schema = tool.params_json_schema if tool else {}
        defaults = {
            name: about["default"]
            for name, about in schema.get("properties", {}).items()
            if "default" in about
        }
        # Input guardrails would check the model's arguments, and never see an edit.
        editable = bool(tool and not tool.tool_input_guardrails and not _is_agent(tool))
        options = self.options_with(
            idempotency_key=key, run_id=run_id, node_id=item.agent.name, editable=editable, edit_schema=schema
        )
        shown = arguments | {name: value for name, value in defaults.items() if name not in arguments}
        return (yield from adapting.propose(item.qualified_name or "tool", shown, options))

    def _resume(
        self, state: RunState[Any], decided: list[tuple[ToolApprovalItem, Case]], run: Invoke
    ) -> Flow[RunResult]:
        claims: dict[tuple[str, str], Ruling] = {}
        unwatched, result, resumed = set(), None, False
        token = _claims.set((self.gate, claims))
        try:
            for item, case in decided:
                ruling, call = (
                    (yield from adapting.rule(case)),
                    (item.qualified_name or "", item.call_id or ""),
                )
                if not ruling.claim_id:
                    state.reject(item, rejection_message=ruling.message)
                    continue
                claims[call] = ruling
                if not (tool := _function_tool(item)) or _is_agent(tool):
                    unwatched.add(call)
                elif not isinstance(tool.on_invoke_tool, _Watched):
                    tool.on_invoke_tool = _Watched(copy.copy(tool))
                state.approve(item)
            resumed = True
            result = yield run
        finally:
            _claims.reset(token)
            for call, ruling in claims.items():
                assert ruling.review
                outcome = _outcome(result, call[1], may_have_run=resumed and call in unwatched)
                yield from flows.report_or_log(ruling.review, ruling.claim_id, *outcome)
        return result


class _Watched:
    """In a tool's place, it swaps in the approved arguments and reports. Other calls pass through."""

    def __init__(self, tool: FunctionTool) -> None:
        self.tool = tool
        # The SDK turns an exception into text for the model, and we need to see it first.
        self.bare = set_function_tool_failure_error_function(copy.copy(tool), None)

    async def __call__(self, context: ToolContext[Any], arguments: str) -> Any:
        gate, claims = _claims.get((None, {}))
        ruling = claims.pop((self.tool.qualified_name, context.tool_call_id), None)
        if not (gate and ruling and ruling.review):
            return await self.tool.on_invoke_tool(context, arguments)

        approved = values.dumps(ruling.review.data["arguments"])
        action = flows.perform(
            ruling.review, ruling.claim_id, lambda: self.bare.on_invoke_tool(context, approved)
        )
        try:
            output = await gate.run_async(action)
        except Exception as error:
            output = await maybe_invoke_function_tool_failure_error_function(
                function_tool=self.tool, context=context, error=error
            )
            if output is None:
                raise
        goes_to_model = getattr(context.agent, "tool_use_behavior", "run_llm_again") == "run_llm_again"
        is_free_form = goes_to_model and self.tool.output_json_schema is None
        return _with_note(output, ruling.message) if ruling.message and is_free_form else output


def _with_note(output: Any, note: str) -> Any:
    parts = output if isinstance(output, list) else [output]
    if parts and all(
        isinstance(part, ToolOutputText | ToolOutputImage | ToolOutputFileContent) for part in parts
    ):
        return [ToolOutputText(text=note), *parts]
    return f"{note}\n\n{output}"


def _function_tool(item: ToolApprovalItem) -> FunctionTool | None:
    """None for a hosted, shell or MCP tool."""
    own = (tool for tool in item.agent.tools if isinstance(tool, FunctionTool))
    return next((tool for tool in own if tool.qualified_name == item.qualified_name), None)


def _is_agent(tool: FunctionTool) -> bool:
    """An agent as a tool pauses and resumes inside its call."""
    return getattr(tool, "_is_agent_tool", False)


def _arguments(item: ToolApprovalItem) -> dict[str, Any]:
    if item.arguments is None:
        raw: Any = item.raw_item
        whole = raw if isinstance(raw, dict) else raw.model_dump(mode="json", exclude_none=True)
        return {name: value for name, value in whole.items() if name not in ("id", "call_id", "status")}
    try:
        parsed = values.loads(item.arguments or "{}")
    except ValueError:
        parsed = None
    return parsed if isinstance(parsed, dict) else {"input": item.arguments}


def _outcome(result: RunResult | None, call_id: str, *, may_have_run: bool) -> tuple[Status, Any]:
    if not may_have_run:
        return "failed", {"error": "The run stopped before it reached the call."}
    for item in result.new_items if result else ():
        raw: Any = item.raw_item
        if isinstance(item, ToolCallOutputItem) and dict(raw).get("call_id") == call_id:
            return "succeeded", item.output
    return ("succeeded", None) if result else ("unknown", {"error": "The run ended with an error."})
