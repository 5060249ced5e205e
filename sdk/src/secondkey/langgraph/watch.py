"""Watching a graph's tools, to report what became of each approved call and to stop any other run of it.

A decision stays in the graph's checkpoint. After a crash or an error the graph would run the tool again on
that old yes, and when a `when` has changed its mind it would run a rejected one.
"""

import threading
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt.tool_node import ToolInvocationError

from secondkey import adapting, failures, flows
from secondkey.adapting import Ruling
from secondkey.flows import Flow
from secondkey.gate import Gate
from secondkey.review import Review, Status

# A tool that interrupts starts again from its top with the answer, so it must be let back in.
PAUSED = "It started, and paused on an interrupt of its own."


class NotRun(ToolInvocationError):
    """The one kind of error that a ToolNode hands to the model by default."""

    def __init__(self, message: str) -> None:
        Exception.__init__(self, message)
        self.message = message


class Watch(BaseCallbackHandler):
    raise_error = True

    def __init__(self, gate: Gate) -> None:
        self.gate = gate
        self._lock = threading.Lock()
        self._barred: dict[str, str] = {}
        self._claimed: list[tuple[Ruling, bool]] = []
        self._running: dict[UUID, Ruling] = {}
        self._unmatched: set[str] = set()

    def bar(self, review: Review, message: str) -> None:
        if review.execution.result != PAUSED:
            self._barred |= dict.fromkeys(_marks(review), message)

    def expect(self, ruling: Ruling, *, runs_a_tool: bool) -> None:
        if ruling.claim_id:
            self._claimed.append((ruling, runs_a_tool))
        elif ruling.review and runs_a_tool:
            self.bar(ruling.review, ruling.message)

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, *, run_id: UUID, **call: Any) -> None:
        name = serialized.get("name", "")
        marks = [_mark(name, call.get("tool_call_id")), _mark(name, call.get("inputs"))]
        with self._lock:
            for index, (ruling, runs_a_tool) in enumerate(self._claimed):
                if runs_a_tool and ruling.review and set(marks) & set(_marks(ruling.review)):
                    self._running[run_id] = self._claimed.pop(index)[0]
                    self.bar(ruling.review, "This call has run once on its approval, and was not run again.")
                    return
        if refusal := next(filter(None, map(self._barred.get, marks)), None):
            raise NotRun(refusal)
        self._unmatched.add(name)

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        has_failed = getattr(output, "status", None) == "error"
        self._report(run_id, "failed" if has_failed else "succeeded", getattr(output, "content", output))

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if not isinstance(error, GraphBubbleUp):
            self._report(run_id, *failures.report_of(error))
        elif (ruling := self._running.get(run_id)) and ruling.review:
            for mark in _marks(ruling.review):
                self._barred.pop(mark, None)
            self._report(run_id, "succeeded", PAUSED)

    def close(self, error: BaseException | None, *, resumed: bool = True) -> Flow[None]:
        """After a resume: an outcome for each claim that no tool has reported on."""
        status: Status
        left, self._claimed = [*self._claimed, *((each, False) for each in self._running.values())], []
        self._running = {}
        for ruling, runs_a_tool in left:
            assert ruling.review
            if runs_a_tool or not resumed:
                status = "unknown" if ruling.review.tool in self._unmatched else "failed"
                result = {"error": "The graph stopped, and was not seen to reach the call."}
                self.bar(ruling.review, f"{result['error']} Ask again.")
            else:
                status, result = ("unknown", failures.report_of(error)[1]) if error else ("succeeded", {})
            yield from flows.report_or_log(ruling.review, ruling.claim_id, status, result or None)

    def _report(self, run_id: UUID, status: Status, result: Any) -> None:
        if (ruling := self._running.pop(run_id, None)) and ruling.review:
            self.gate.client.run(flows.report_or_log(ruling.review, ruling.claim_id, status, result))


def _marks(review: Review) -> list[str]:
    """How its call is recognised: by id where that is known, since middleware can change the arguments."""
    if call_id := (review.checkpoint or {}).get("call"):
        return [_mark(review.tool, call_id)]
    return [_mark(review.tool, arguments) for arguments in (review.original_arguments, review.arguments)]


def _mark(tool: str, id_or_arguments: Any) -> str:
    return adapting.key_for("call", tool, id_or_arguments)
