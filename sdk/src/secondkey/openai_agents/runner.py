import copy
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

from agents import (
    Agent,
    FunctionTool,
    ModelBehaviorError,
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

from secondkey import adapting, flows, proposing, values
from secondkey.adapting import Case, Ruling
from secondkey.flows import Flow, Invoke
from secondkey.gate import Gate
from secondkey.openai_agents.conversation import messages_in
from secondkey.openai_agents.observing import Reporter
from secondkey.openai_agents.tool_calls import (
    ValidatedCall,
    function_tool_of,
    identity,
    is_agent,
    prepare,
    raw_arguments,
)
from secondkey.review import Options, Review, Status

ADAPTER = "openai-agents"


@dataclass(eq=False)
class _Claim:
    item: ToolApprovalItem
    ruling: Ruling
    prepared: Any  # The SDK's own record of validated arguments, holding the approved values.
    is_watched: bool


# The claims that this task's resume holds. A call takes its own out as it starts.
_claims: ContextVar[tuple[Gate, list[_Claim]]] = ContextVar("secondkey.claims")


class Approvals(adapting.Adapter):
    async def run(self, agent: Agent[Any], input: Any, *, run_id: str, **kwargs: Any) -> RunResult:
        """`Runner.run`, to the end, or with `interruptions` in the result once the wait is over.

        `input` may be a saved RunState. That has no id of its own, so give the same `run_id` again.
        """
        if self.observes:
            hooks = Reporter(self, run_id, kwargs.pop("hooks", None))
            return await Runner.run(agent, input, hooks=hooks, **kwargs)
        return await self.gate.run_async(self._drive(agent, input, run_id, kwargs))

    def _drive(self, agent: Agent[Any], input: Any, run_id: str, kwargs: dict[str, Any]) -> Flow[RunResult]:
        def run(given: Any) -> Invoke:
            return Invoke(lambda: Runner.run(agent, given, **kwargs))

        result: RunResult | None = None if isinstance(input, RunState) else (yield run(input))
        # The calls that were paused before the last run of the agent, and so are not new attempts.
        paused = [] if result else [identity(item) for item in input.get_interruptions()]
        while result is None or result.interruptions:
            state = result.to_state() if result else input
            items, cases = state.get_interruptions(), []
            for item in items:
                cases.append(
                    (yield from self._open(item, state, run_id, is_new=identity(item) not in paused))
                )
            pairs = list(zip(items, (yield from self.decided(cases)), strict=True))
            decided = [(item, case) for item, case in pairs if not adapting.is_pending(case)]
            paused = [identity(item) for item, case in pairs if adapting.is_pending(case)]
            if result and not decided:
                break
            result = yield from self._resume(state, decided, run(state))
        return result

    def _open(self, item: ToolApprovalItem, state: RunState[Any], run_id: str, *, is_new: bool) -> Flow[Case]:
        tool, name = function_tool_of(item), item.qualified_name or "tool"
        own: Options = {"run_id": run_id, "node_id": item.agent.name}
        key, earlier = yield from _attempt(item, run_id, self.options_with(), is_new=is_new)
        if earlier:
            return earlier
        schema = tool.params_json_schema if tool else {}
        shown = adapting.with_defaults(raw_arguments(item), schema)
        try:
            if tool and (validated := ValidatedCall.of(tool, item)):
                shown, schema = validated.arguments.shown, validated.arguments.edit_schema()
                own["checkpoint"] = {"validated": True}
        except ModelBehaviorError as error:
            return Ruling(None, f"The call to {name} has invalid arguments, and did not run. {error}")
        # Input guardrails would check the model's arguments, and never see an edit.
        editable = bool(tool and not tool.tool_input_guardrails and not is_agent(tool))
        own |= {"idempotency_key": key, "editable": editable, "edit_schema": schema}
        return (yield from adapting.open_case(name, shown, self.options_with(messages_in(state), **own)))

    def _resume(
        self, state: RunState[Any], decided: list[tuple[ToolApprovalItem, Case]], run: Invoke
    ) -> Flow[RunResult]:
        claims: list[_Claim] = []
        result, resumed = None, False
        token = _claims.set((self.gate, claims))
        try:
            for item, case in decided:
                ruling, prepared = yield from adapting.prepare_and_rule(case, partial(prepare, item))
                if not ruling.claim_id:
                    state.reject(item, rejection_message=ruling.message)
                    continue
                tool = function_tool_of(item)
                is_watched = bool(tool and not is_agent(tool))
                claims.append(_Claim(item, ruling, prepared, is_watched))
                if tool and is_watched and not isinstance(tool.on_invoke_tool, _Watched):
                    tool.on_invoke_tool = _Watched(copy.copy(tool))
                state.approve(item)
            resumed = True
            result = yield run
        finally:
            _claims.reset(token)
            for claim in claims:
                assert claim.ruling.review
                outcome = _outcome(result, claim.item.call_id, may_have_run=resumed and not claim.is_watched)
                yield from flows.report_or_log(claim.ruling.review, claim.ruling.claim_id, *outcome)
        return result


def _attempt(
    item: ToolApprovalItem, run_id: str, options: Options, *, is_new: bool
) -> Flow[tuple[str, Review | None]]:
    """The key of this attempt at the call, and its review if it has one.

    Some models reuse call ids, so a new attempt can look just like an earlier one. It gets a review of its
    own if the earlier one invited a retry, or was for someone else.
    """
    first = adapting.key_for(ADAPTER, run_id, item.call_id, item.qualified_name, raw_arguments(item))
    key, reviews = first, []
    for number in count(2):
        if not (review := (yield from proposing.find(key))):
            break
        reviews.append(review)
        key = f"{first}:{number}"
    own = [review for review in reviews if proposing.has_requester(review, options)]
    if is_new:
        return key, own[-1] if own and not own[-1].feedback.retryable else None
    return key, next(reversed(own or reviews), None)


class _Watched:
    """In a tool's place, it swaps in the approved arguments and reports. Other calls pass through."""

    def __init__(self, tool: FunctionTool) -> None:
        self.unwatched_tool = tool
        # The SDK turns an exception into text for the model, and we need to see it first.
        self.bare = set_function_tool_failure_error_function(copy.copy(tool), None)

    async def __call__(self, context: ToolContext[Any], arguments: str) -> Any:
        gate, claims = _claims.get((None, list[_Claim]()))
        call = (self.unwatched_tool.qualified_name, context.tool_call_id, arguments)
        claim = next((each for each in claims if identity(each.item) == call), None)
        if not (gate and claim and claim.ruling.review):
            return await self.unwatched_tool.on_invoke_tool(context, arguments)

        claims.remove(claim)
        ruling, approved = claim.ruling, values.dumps(claim.ruling.review.data["arguments"])
        context._function_tool_arguments = claim.prepared
        action = flows.perform(
            claim.ruling.review, ruling.claim_id, lambda: self.bare.on_invoke_tool(context, approved)
        )
        try:
            output = await gate.run_async(action)
        except Exception as error:
            output = await maybe_invoke_function_tool_failure_error_function(
                function_tool=self.unwatched_tool, context=context, error=error
            )
            if output is None:
                raise
        goes_to_model = getattr(context.agent, "tool_use_behavior", "run_llm_again") == "run_llm_again"
        is_free_form = goes_to_model and self.unwatched_tool.output_json_schema is None
        return _with_note(output, ruling.message) if ruling.message and is_free_form else output


def _with_note(output: Any, note: str) -> Any:
    parts = output if isinstance(output, list) else [output]
    if parts and all(
        isinstance(part, ToolOutputText | ToolOutputImage | ToolOutputFileContent) for part in parts
    ):
        return [ToolOutputText(text=note), *parts]
    return f"{note}\n\n{output}"


def _outcome(result: RunResult | None, call_id: str | None, *, may_have_run: bool) -> tuple[Status, Any]:
    if not may_have_run:
        return "failed", {"error": "The run stopped before it reached the call."}
    for item in reversed(result.new_items) if result else ():
        raw: Any = item.raw_item
        if isinstance(item, ToolCallOutputItem) and dict(raw).get("call_id") == call_id:
            return "succeeded", item.output
    return ("succeeded", None) if result else ("unknown", {"error": "The run ended with an error."})
