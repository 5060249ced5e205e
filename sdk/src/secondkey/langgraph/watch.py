"""Watching a graph's tools, so that an approved call runs once, as approved, and its outcome is reported.

LangGraph saves a decision in its checkpoint. After a crash or an error it would run the tool a second time.
It would also run a rejected tool whose `when` has since changed.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt.tool_node import ToolInvocationError

from secondkey import adapting, edits, failures, flows, protocol, values
from secondkey.adapting import Ruling
from secondkey.flows import Flow
from secondkey.gate import Gate
from secondkey.langgraph.tool_calls import Prepared, ToolCall, digest
from secondkey.review import Review, Status

# A tool that interrupts starts again from its top with the answer, so it must be let back in.
PAUSED = "It started, and paused on an interrupt of its own."
RAN_ONCE = "This call has run once on its approval, and was not run again."
NOT_REACHED = "The graph stopped, and was not seen to reach the call."

_current: ContextVar["Watch | None"] = ContextVar("secondkey.watch", default=None)


class NotRun(ToolInvocationError):
    """The one kind of error that a ToolNode hands to the model by default."""

    def __init__(self, message: str) -> None:
        Exception.__init__(self, message)
        self.message = message


@dataclass(eq=False)
class _Call:
    """A reviewed call. It may start if it has a `claim_id`, and otherwise gets the `refusal`."""

    review: Review
    notes: dict[str, Any]
    refusal: str = RAN_ONCE
    claim_id: str = ""
    prepared: Prepared | None = None
    task: str | None = None  # The graph's task that it started in.
    is_over: bool = False  # The model has used its id for a later call.

    def matches(self, name: str, call_id: str | None, input: Any, task: str | None) -> bool:
        if name != self.review.tool or (self.is_over and (task is None or task != self.task)):
            return False
        if not self.notes.get("call"):
            known = (
                self.notes.get("input"),
                *map(digest, (self.review.original_arguments, self.review.arguments)),
            )
            return self.was_sent(input) or digest(input) in known
        # By id, since middleware can change the arguments.
        is_another = digest(input) in self.notes.get("others", ()) and not self.was_sent(input)
        return call_id == self.notes["call"] and not is_another

    def was_sent(self, input: Any) -> bool:
        return self.prepared is not None and not self.changes_in(input, every=True)

    def changes_in(self, input: Any, *, every: bool = False) -> list[str]:
        """The arguments that differ from those sent. With `every`, also those added or removed."""
        sent, seen = _as_json(self.prepared and self.prepared.input), _as_json(input)
        changed = [name for name in sent.keys() & seen.keys() if not edits.same(sent[name], seen[name])]
        return sorted({*changed, *(sent.keys() ^ seen.keys() if every else ())})


class Watch(BaseCallbackHandler):
    raise_error = True

    def __init__(self, gate: Gate) -> None:
        self.gate = gate
        self._lock = threading.Lock()
        self._barred: list[_Call] = []
        self._claimed: list[_Call] = []
        self._running: dict[UUID, _Call] = {}
        self._pinned: list[_Call] = []
        self._unmatched: set[str] = set()

    @contextmanager
    def active(self) -> Iterator[None]:
        """Around one run of the graph."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def bar(self, review: Review, message: str) -> None:
        if review.execution.result != PAUSED:
            self._barred.append(_Call(review, adapting.notes_on(review), message))

    def expect(self, ruling: Ruling, call: ToolCall, prepared: Prepared | None) -> None:
        if ruling.review and ruling.claim_id:
            self._claimed.append(
                _Call(ruling.review, call.notes(), claim_id=ruling.claim_id, prepared=prepared)
            )
            if call.tool and prepared and prepared.pinned is not None:
                _pin_arguments_of(call.tool)
        elif ruling.review and ruling.review.execution.result != PAUSED:
            self._barred.append(_Call(ruling.review, call.notes(), ruling.message))

    def on_llm_end(self, response: LLMResult, **_: Any) -> None:
        """Some models number their calls anew in each turn, so an id stands for a call only until then."""
        messages = [getattr(each, "message", None) for choices in response.generations for each in choices]
        made = [(call["name"], call["id"]) for each in messages for call in getattr(each, "tool_calls", ())]
        with self._lock:
            # LangChain skips an approved call if another with the same id was rejected.
            skipped = [call for call in self._claimed if call.notes["others"]]
            for call in (*self._barred, *skipped):
                call.is_over |= any(
                    name == call.review.tool and call.notes.get("call") in (id, None) for name, id in made
                )

    def on_tool_start(
        self, serialized: dict[str, Any], input_str: str, *, run_id: UUID, **about: Any
    ) -> None:
        name, input = serialized.get("name", ""), about.get("inputs")
        task = (about.get("metadata") or {}).get("langgraph_checkpoint_ns")
        seen = (name, about.get("tool_call_id"), input, task)
        with self._lock:
            claimed = [each for each in self._claimed if each.matches(*seen)]
            if not claimed:
                if barred := [each for each in self._barred if each.matches(*seen)]:
                    raise NotRun(barred[-1].refusal)
                self._unmatched.add(name)
                return
            call = next((each for each in claimed if each.was_sent(input)), claimed[0])
            call.task, self._running[run_id] = task, call
            self._claimed.remove(call)
            self._barred.append(call)
            if not (changed := call.changes_in(input)):
                self._pinned.append(call)
                return
        call.refusal = (
            f"The call to {name} did not run: middleware changed {', '.join(changed)} after its approval."
        )
        self._report(run_id, "failed", {"error": call.refusal})
        raise NotRun(call.refusal)

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        has_failed = getattr(output, "status", None) == "error"
        self._report(run_id, "failed" if has_failed else "succeeded", getattr(output, "content", output))

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if not isinstance(error, GraphBubbleUp):
            self._report(run_id, *failures.report_of(error))
        elif call := self._running.get(run_id):
            with self._lock:
                self._barred.remove(call)
            self._report(run_id, "succeeded", PAUSED)

    def pinned(self, name: str, call_id: str | None, input: dict[str, Any]) -> dict[str, Any]:
        """The approved values for a tool that is starting. Empty if this call had no review."""
        with self._lock:
            for call in self._pinned:
                is_this = (call.review.tool, call.notes["call"] or call_id) == (name, call_id)
                if is_this and call.prepared and not call.changes_in(input):
                    pinned = call.prepared.pinned or {}
                    if added := pinned.keys() & (input.keys() - call.prepared.input.keys()):
                        said = (
                            "Middleware set %s after the call to %s was approved. The approved value is used."
                        )
                        protocol.logger.warning(said, ", ".join(sorted(added)), name)
                    return pinned
        return {}

    def close(self, *, resumed: bool) -> Flow[None]:
        """After a resume: an outcome for each claim that no tool has reported on."""
        unreached, running = self._claimed, list(self._running.values())
        self._claimed, self._running = [], {}
        for call in unreached:
            status: Status = "unknown" if resumed and self._may_have_run(call) else "failed"
            call.refusal = f"{NOT_REACHED} Ask again."
            self._barred.append(call)
            yield from flows.report_or_log(call.review, call.claim_id, status, {"error": NOT_REACHED})
        for call in running:
            result = {"error": "The graph stopped while the call was running."}
            yield from flows.report_or_log(call.review, call.claim_id, "unknown", result)

    def _may_have_run(self, call: _Call) -> bool:
        """Without an id, a call whose arguments were changed cannot be recognised."""
        return call.review.tool in self._unmatched and not call.notes["others"]

    def _report(self, run_id: UUID, status: Status, result: Any) -> None:
        with self._lock:
            call = self._running.pop(run_id, None)
            self._pinned = [each for each in self._pinned if each is not call]
        if call:
            self.gate.client.run(flows.report_or_log(call.review, call.claim_id, status, result))


class _Pinning:
    """Replaces a tool's `_parse_input`, since validating again could generate a new default."""

    def __init__(self, tool: BaseTool) -> None:
        self.tool = tool
        self.parse: Callable[..., Any] = type(tool)._parse_input

    def __call__(self, input: Any, tool_call_id: str | None) -> Any:
        parsed, watch = self.parse(self.tool, input, tool_call_id), _current.get()
        if watch and isinstance(parsed, dict):
            return parsed | watch.pinned(self.tool.name, tool_call_id, input)
        return parsed


def _as_json(input: Any) -> dict[str, Any]:
    return values.to_json(input, "input", lenient=True) if isinstance(input, dict) else {}


def _pin_arguments_of(tool: BaseTool) -> None:
    vars(tool)["_parse_input"] = _Pinning(tool)
