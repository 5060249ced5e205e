import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self, Unpack

from pydantic_ai import (
    CallDeferred,
    DeferredToolRequests,
    DeferredToolResults,
    ModelMessage,
    ModelResponse,
    RunContext,
    ToolApproved,
    ToolCallPart,
    ToolDefinition,
    ToolDenied,
    ToolReturn,
)
from pydantic_ai.capabilities import AbstractCapability

from secondkey import adapting, flows, proposing
from secondkey.adapting import Case, Ruling
from secondkey.errors import SecondkeyError, StillPending, UnusableEdit
from secondkey.flows import Flow
from secondkey.gate import Gate
from secondkey.pydantic_ai.conversation import messages_in
from secondkey.pydantic_ai.tool_calls import (
    UNVALIDATED,
    as_approved,
    edited_input,
    function_schema,
    jsonable,
    override_args,
    published_schema,
    validated_arguments,
)
from secondkey.review import Options, Review


class Approvals(AbstractCapability[Any]):
    """`Agent(..., capabilities=[Approvals()])`. With a `wait`, add DeferredToolRequests to `output_type`."""

    def __init__(
        self,
        gate: Gate | None = None,
        *,
        wait: float | None = None,
        observe: bool = False,
        **options: Unpack[Options],
    ) -> None:
        self._adapter = adapting.Adapter(gate, wait=wait, observe=observe, **options)
        self._validated: dict[str, dict[str, Any]] = {}  # By call id. A deferral keeps only their JSON.

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        own = copy.copy(self)
        own._validated = {}
        return own

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    async def decisions(self, history: Sequence[ModelMessage]) -> DeferredToolResults:
        """The `deferred_tool_results` for a saved history. Raises StillPending until all of them are in."""
        if self._adapter.observes:
            raise SecondkeyError("An observing adapter opens no reviews, so it has no decisions to give.")
        return await self._adapter.gate.run_async(self._decisions(history))

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        if self._adapter.observes:
            return None
        return await self._adapter.gate.run_async(self._handle(ctx, requests))

    async def before_tool_validate(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Any
    ) -> Any:
        """Add the aliases and secrets that an edit lacks, since `decisions` cannot see the tool."""
        if self._adapter.observes or not ctx.tool_call_approved:
            return args
        raw = _asked(ctx.messages, call)[1]
        if args == (raw.args or {}) or not (function := function_schema(ctx, call)):
            return args
        review = await self._adapter.gate.run_async(proposing.find(_key(ctx.messages, call)))
        if not (review and adapting.shows_validated(review)):
            return args
        return edited_input(ctx, function, raw, review)

    async def after_tool_validate(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: dict[str, Any]
    ) -> dict[str, Any]:
        self._validated[call.tool_call_id] = args
        return args

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Any, handler: Any
    ) -> Any:
        if self._adapter.observes:
            self._adapter.report(call.tool_name, args, run_id=(ctx.conversation_id or "")[:200])
        if self._adapter.observes or not ctx.tool_call_approved:
            return await handler(args)
        return await self._adapter.gate.run_async(_execute(ctx, call, args, handler))

    def _handle(
        self, ctx: RunContext[Any], requests: DeferredToolRequests
    ) -> Flow[DeferredToolResults | None]:
        questions = [call for call in requests.calls if requests.kind(call.tool_call_id) == "question"]
        calls, cases = [*requests.approvals, *questions], []
        for call in calls:
            cases.append((yield from self._open(ctx, call, requests, is_question=call in questions)))
        cases = yield from self._adapter.decided(cases)
        return None if any(map(adapting.is_pending, cases)) else _results(calls, cases)

    def _open(
        self, ctx: RunContext[Any], call: ToolCallPart, requests: DeferredToolRequests, *, is_question: bool
    ) -> Flow[Case]:
        # A streamed run gives no `validated_args`.
        as_json = requests.validated_args.get(call.tool_call_id)
        shown = as_json or call.args_as_dict()
        own: Options = {
            "idempotency_key": _key(ctx.messages, call),
            "run_id": (ctx.conversation_id or "")[:200],
        }
        said = messages_in(ctx.messages)
        if is_question:
            own["context"] = shown
            text = next((each for each in shown.values() if each and isinstance(each, str)), call.tool_name)
            return (yield from adapting.open_question(text, None, self._adapter.options_with(said, **own)))

        validated = self._validated.get(call.tool_call_id)
        # Another capability may have changed the arguments after this one saw them.
        is_current = validated is not None and (as_json is None or jsonable(validated) == as_json)
        if is_current and validated is not None and (arguments := validated_arguments(ctx, call, validated)):
            shown = arguments.shown
            own |= {"checkpoint": {"validated": True}, "edit_schema": arguments.edit_schema()}
        else:
            own |= {
                "checkpoint": UNVALIDATED if as_json is None else None,
                "edit_schema": published_schema(ctx, call, shown),
            }
        own["context"] = requests.metadata.get(call.tool_call_id)
        return (yield from adapting.open_case(call.tool_name, shown, self._adapter.options_with(said, **own)))

    def _decisions(self, history: Sequence[ModelMessage]) -> Flow[DeferredToolResults]:
        calls, cases = _unanswered(history), list[Case]()
        for call in calls:
            review = yield from proposing.find(_key(history, call))
            cases.append(
                review or Ruling(None, f"The call to {call.tool_name} has no review, so it did not run.")
            )
        cases = yield from self._adapter.decided(cases)
        for case in cases:
            if isinstance(case, Review) and case.state == "pending":
                raise StillPending(case)
        return _results(calls, cases)


def _execute(ctx: RunContext[Any], call: ToolCallPart, args: dict[str, Any], handler: Any) -> Flow[Any]:
    """The claim is taken here, at the last moment, so a history that is resumed twice runs its tool once."""
    review = yield from proposing.find(_key(ctx.messages, call))
    if not (review and review.tool == call.tool_name):
        raise SecondkeyError("This call was approved without a review. Resume with Approvals.decisions().")

    def prepare(review: Review) -> dict[str, Any]:
        if not adapting.shows_validated(review):
            return as_approved(args, review)
        if not (arguments := validated_arguments(ctx, call, args)):
            raise UnusableEdit("Its tool has changed since the review.")
        return arguments.approved(review.data["arguments"])

    ruling, approved = yield from adapting.prepare_and_rule(review, prepare)
    if not (ruling.claim_id and ruling.review):
        return ruling.message

    handed_off: list[CallDeferred] = []

    async def run() -> Any:
        try:
            return await handler(approved)
        except CallDeferred as deferral:
            handed_off.append(deferral)
            return "It handed its work to something else."

    output = yield from flows.perform(ruling.review, ruling.claim_id, run)
    if handed_off:
        raise handed_off[0]
    if not ruling.message:
        return output
    # The history keeps the model's own arguments, and nothing else would tell it of the edit.
    returned = output if isinstance(output, ToolReturn) else ToolReturn(output)
    content = [returned.content] if isinstance(returned.content, str) else list(returned.content or [])
    return replace(returned, content=[ruling.message, *content])


def _results(calls: list[ToolCallPart], cases: list[Case]) -> DeferredToolResults:
    results = DeferredToolResults()
    for call, case in zip(calls, cases, strict=True):
        id = call.tool_call_id
        if isinstance(case, Ruling):
            results.approvals[id] = ToolDenied(case.message)
            continue
        if case.data["kind"] == "question":
            results.calls[id] = case.feedback.message
        elif case.state == "approved":
            results.approvals[id] = ToolApproved(
                override_args=override_args(call, case) if case.was_edited else None
            )
        else:
            results.approvals[id] = ToolDenied(case.feedback.message)
        if case.data["decided_by_kind"] == "person" and case.decided_by:
            results.answered_by[id] = case.decided_by
    return results


def _asked(history: Sequence[ModelMessage], call: ToolCallPart) -> tuple[ModelResponse, ToolCallPart]:
    """The call as the model made it, and the response that it is in."""
    responses = (message for message in reversed(history) if isinstance(message, ModelResponse))
    return next(
        (response, each)
        for response in responses
        for each in response.tool_calls
        if each.tool_call_id == call.tool_call_id
    )


def _key(history: Sequence[ModelMessage], call: ToolCallPart) -> str:
    """With the response's time, since some models number their calls anew in each."""
    response, _ = _asked(history, call)
    return adapting.key_for(
        "pydantic-ai", response.conversation_id, response.timestamp.timestamp(), call.tool_call_id
    )


def _unanswered(history: Sequence[ModelMessage]) -> list[ToolCallPart]:
    answered = set()
    for message in reversed(history):
        if isinstance(message, ModelResponse):
            return [call for call in message.tool_calls if call.tool_call_id not in answered]
        answered |= {getattr(part, "tool_call_id", None) for part in message.parts}
    return []
