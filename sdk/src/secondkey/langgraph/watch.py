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
        self._barred: dict[str, Ruling] = {}
        self._claimed: list[tuple[Ruling, bool]] = []
        self._running: dict[UUID, Ruling] = {}

    def bar(self, review: Review) -> None:
        for arguments in (review.original_arguments, review.arguments):
            self._barred.setdefault(_call(review.tool, arguments), adapting.spent(review))

    def expect(self, ruling: Ruling, *, runs_a_tool: bool) -> None:
        if ruling.claim_id:
            self._claimed.append((ruling, runs_a_tool))
        elif ruling.review and runs_a_tool:
            self._barred[_call(ruling.review.tool, ruling.review.original_arguments)] = ruling

    def on_tool_start(
        self, serialized: dict[str, Any], input_str: str, *, run_id: UUID, inputs: Any = None, **_: Any
    ) -> None:
        call = _call(serialized.get("name"), inputs)
        with self._lock:
            for index, (ruling, runs_a_tool) in enumerate(self._claimed):
                if (
                    runs_a_tool
                    and ruling.review
                    and _call(ruling.review.tool, ruling.review.arguments) == call
                ):
                    self._running[run_id] = self._claimed.pop(index)[0]
                    self._barred[call] = Ruling(
                        None, "This call has run once on its approval, and was not run again."
                    )
                    return
        if call in self._barred:
            raise NotRun(self._barred[call].message)

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        has_failed = getattr(output, "status", None) == "error"
        self._report(run_id, "failed" if has_failed else "succeeded", getattr(output, "content", output))

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        status, result = failures.report_of(error)
        self._report(run_id, "unknown" if isinstance(error, GraphBubbleUp) else status, result)

    def close(self, error: BaseException | None, *, resumed: bool = True) -> Flow[None]:
        """After a resume: an outcome for each claim that no tool has reported on."""
        status: Status
        left, self._claimed = [*self._claimed, *((each, False) for each in self._running.values())], []
        self._running = {}
        for ruling, runs_a_tool in left:
            assert ruling.review
            if runs_a_tool or not resumed:
                status, result = "failed", {"error": "The graph stopped before it reached the call."}
                self._barred[_call(ruling.review.tool, ruling.review.arguments)] = Ruling(
                    None, f"{result['error']} Ask again."
                )
            else:
                status, result = ("unknown", failures.report_of(error)[1]) if error else ("succeeded", {})
            yield from flows.report_or_log(ruling.review, ruling.claim_id, status, result or None)

    def _report(self, run_id: UUID, status: Status, result: Any) -> None:
        if (ruling := self._running.pop(run_id, None)) and ruling.review:
            self.gate.client.run(flows.report_or_log(ruling.review, ruling.claim_id, status, result))


def _call(tool: str | None, arguments: Any) -> str:
    return adapting.key_for("call", tool, arguments)
