"""Pydantic AI: a capability that sends each deferred approval, and each deferred question, to reviewers."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Unpack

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
from pydantic_core import to_jsonable_python

from secondkey import adapting, edits, flows, protocol, values
from secondkey.adapting import Case, Ruling
from secondkey.errors import SecondkeyError, StillPending
from secondkey.flows import Flow
from secondkey.gate import Gate
from secondkey.review import Options, Review

UNVALIDATED = "unvalidated"


class Approvals(AbstractCapability[Any]):
    """`Agent(..., capabilities=[Approvals()])`. With a `wait`, add DeferredToolRequests to `output_type`."""

    def __init__(
        self, gate: Gate | None = None, *, wait: float | None = None, **options: Unpack[Options]
    ) -> None:
        self._adapter = adapting.Adapter(gate, wait=wait, **options)

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    async def decisions(self, history: Sequence[ModelMessage]) -> DeferredToolResults:
        """The `deferred_tool_results` for a saved history. Raises StillPending until all of them are in."""
        return await self._adapter.gate.run_async(self._decisions(history))

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        return await self._adapter.gate.run_async(self._handle(ctx, requests))

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Any, handler: Any
    ) -> Any:
        if not ctx.tool_call_approved:
            return await handler(args)
        return await self._adapter.gate.run_async(_execute(_key(ctx.messages, call), args, handler))

    def _handle(
        self, ctx: RunContext[Any], requests: DeferredToolRequests
    ) -> Flow[DeferredToolResults | None]:
        questions = [call for call in requests.calls if requests.kind(call.tool_call_id) == "question"]
        calls, cases = [*requests.approvals, *questions], []
        for call in calls:
            # What the tool would get: coerced, and with defaults. A streamed run has only the model's own.
            arguments = requests.validated_args.get(call.tool_call_id) or call.args_as_dict()
            own: Options = {
                "idempotency_key": _key(ctx.messages, call),
                "run_id": (ctx.conversation_id or "")[:200],
            }
            own["checkpoint"] = None if call.tool_call_id in requests.validated_args else UNVALIDATED
            if call in questions:
                text = next(
                    (each for each in arguments.values() if each and isinstance(each, str)), call.tool_name
                )
                own["context"] = arguments
                cases.append((yield protocol.ask(text, None, self._adapter.options_with(**own))))
            else:
                own |= {
                    "context": requests.metadata.get(call.tool_call_id),
                    "edit_schema": _schema(ctx, call, arguments),
                }
                cases.append(
                    (
                        yield from adapting.propose(
                            call.tool_name, arguments, self._adapter.options_with(**own)
                        )
                    )
                )
        cases = yield from self._adapter.decided(cases)
        return None if any(map(adapting.is_pending, cases)) else _results(calls, cases)

    def _decisions(self, history: Sequence[ModelMessage]) -> Flow[DeferredToolResults]:
        calls, cases = _unanswered(history), list[Case]()
        for call in calls:
            found = yield from flows.listed(idempotency_key=_key(history, call))
            cases.append(
                found[0]
                if found
                else Ruling(None, f"The call to {call.tool_name} has no review, so it did not run.")
            )
        cases = yield from self._adapter.decided(cases)
        for case in cases:
            if isinstance(case, Review) and case.state == "pending":
                raise StillPending(case)
        return _results(calls, cases)


def _execute(key: str, args: dict[str, Any], handler: Any) -> Flow[Any]:
    """The claim is taken here, at the last moment, so a history that is resumed twice runs its tool once."""
    if not (found := (yield from flows.listed(idempotency_key=key))):
        raise SecondkeyError("This call was approved without a review. Resume with Approvals.decisions().")
    review = found[0]
    approved = _as_approved(args, review)
    if approved is None and review.state == "approved" and review.execution.state == "unclaimed":
        reason = "After validation its arguments differ from those that were approved."
        yield from flows.withdraw(review, reason)
        return f"The call to {review.tool} did not run. {reason}"
    ruling = yield from adapting.rule(review)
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


def _as_approved(args: dict[str, Any], review: Review) -> dict[str, Any] | None:
    """Validation runs again on resume, where a default such as a new id would differ from that shown."""
    if review.checkpoint == UNVALIDATED:
        return args
    approved = dict(args)
    for name, value in review.data["arguments"].items():
        if name in args and not edits.same(_shown(args[name]), value):
            with suppress(TypeError, ValueError):  # The comparison below then refuses it.
                approved[name] = edits.applied(value, args[name], name)
    return approved if edits.same(_shown(approved), review.data["arguments"]) else None


def _shown(value: Any) -> Any:
    return values.to_json(
        to_jsonable_python(value, serialize_unknown=True, bytes_mode="base64"), "argument", lenient=True
    )


def _override(call: ToolCallPart, review: Review) -> dict[str, Any]:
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
                override_args=_override(call, case) if case.was_edited else None
            )
        else:
            results.approvals[id] = ToolDenied(case.feedback.message)
        if case.data["decided_by_kind"] == "person" and case.decided_by:
            results.answered_by[id] = case.decided_by
    return results


def _schema(ctx: RunContext[Any], call: ToolCallPart, arguments: dict[str, Any]) -> dict[str, Any]:
    tool = (ctx.tool_manager.tools or {}).get(call.tool_name) if ctx.tool_manager else None
    schema = tool.tool_def.parameters_json_schema if tool else {}
    # A tool whose one parameter is a model has that model's schema, but arguments under the parameter's name.
    return schema if arguments.keys() <= schema.get("properties", {}).keys() else {}


def _key(history: Sequence[ModelMessage], call: ToolCallPart) -> str:
    """With the response's time, since some models number their calls anew in each."""
    response = next(
        message
        for message in reversed(history)
        if isinstance(message, ModelResponse)
        and any(each.tool_call_id == call.tool_call_id for each in message.tool_calls)
    )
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
