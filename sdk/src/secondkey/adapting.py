"""What the adapters share: opening a review for a call, and turning its decision into a ruling."""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import simplejson

from secondkey import flows, protocol, values
from secondkey.errors import AlreadyClaimed, APIError, NotApproved, ToolFailed
from secondkey.flows import Flow
from secondkey.gate import Gate
from secondkey.review import Options, Review

SERVER_CALL_SECONDS = 300  # Longer than all the server's attempts at one call.


@dataclass(frozen=True)
class Ruling:
    """Only with a `claim_id` may the call run, and then with `review.arguments`."""

    review: Review | None
    message: str  # For the model: why the call does not run, or what a person changed in it.
    claim_id: str = ""
    has_result: bool = False  # It ran before, or on the server, and succeeded.


# A call that the server refused even to review has its ruling from the start.
Case = Review | Ruling


class Adapter:
    """`wait` is the most seconds to wait for people; with 0 the run pauses, and can be resumed later.

    `gate` gives the server, the key and `on_message`, and `options` go with each proposal.
    """

    def __init__(
        self, gate: Gate | None = None, *, wait: float | None = None, **options: Unpack[Options]
    ) -> None:
        self.gate, self.wait, self.options = gate or Gate(), wait, options

    def options_with(self, **own: Unpack[Options]) -> Options:
        fixed: Options = {name: own[name] for name in ("idempotency_key", "run_id") if name in own}  # type: ignore[assignment]
        options: Options = {**own, **self.options, **self.gate.options, **fixed}
        return {**options, "editable": False} if own.get("editable") is False else options

    def decided(self, cases: Sequence[Case]) -> Flow[list[Case]]:
        """The same cases, once all are decided or the wait is over."""
        until, current = (yield flows.Deadline(self.wait)), list(cases)
        for index, case in enumerate(cases):
            if isinstance(case, Review) and case.state == "pending":
                left, reply = until - time.monotonic(), self.gate.on_message
                flow = flows.converse(case, reply, left) if reply and left > 0 else flows.wait(case, left)
                current[index] = yield from flow
        return current


def key_for(adapter: str, *parts: Any) -> str:
    """The same for the same parts in any process, whatever the order of their keys."""
    text = simplejson.dumps(values.to_json(parts, "call", lenient=True), sort_keys=True)
    return f"{adapter}:{hashlib.sha256(text.encode()).hexdigest()}"


def is_pending(case: Case) -> bool:
    return isinstance(case, Review) and case.state == "pending"


def propose(tool: str, arguments: dict[str, Any], options: Options) -> Flow[Case]:
    try:
        review: Review = yield protocol.propose(tool, arguments, options)
    except APIError as error:
        if any(fault["path"].startswith("edit_schema") for fault in error.problem.get("errors", [])):
            # The server takes only schemas that it can apply safely. An edit then goes unchecked here.
            return (yield from propose(tool, arguments, {**options, "edit_schema": {}}))
        if error.status not in (400, 413) or error.code == "unknown_host":
            raise
        return Ruling(None, f"The call to {tool} was refused, and did not run. {error.problem['detail']}")
    return protocol.announced(review)


def rule(case: Case) -> Flow[Ruling]:
    """Claims an approval. Call this only just before the call would run."""
    if isinstance(case, Ruling):
        return case
    try:
        if case.raise_unless_approved().execution.by == "server":
            result = yield from flows.result(case, SERVER_CALL_SECONDS)
            said = f"{_note_on_edit(case)} The call to {case.tool} succeeded. Its result: {_text(result)}"
            return Ruling((yield protocol.get(case)), said.strip(), has_result=True)
        claim_id = protocol.new_id()
        claimed = yield from flows.claim(case, claim_id)
    except AlreadyClaimed as error:
        return spent(error.review)
    except (NotApproved, ToolFailed) as error:
        return Ruling(error.review, str(error))
    return Ruling(claimed, _note_on_edit(claimed), claim_id)


def spent(review: Review) -> Ruling:
    """For a call whose review gives it no right to run now."""
    if review.state != "approved" or review.execution.state in ("unclaimed", "void"):
        return Ruling(review, review.feedback.message)
    said = f"{AlreadyClaimed(review)} Do not repeat it. {_note_on_edit(review)}".strip()
    if review.execution.state != "succeeded":
        return Ruling(review, said)
    return Ruling(review, f"{said} Its result: {_text(review.execution.result)}", has_result=True)


def _note_on_edit(review: Review) -> str:
    return review.feedback.message if review.was_edited else ""


def _text(value: Any) -> str:
    return value if isinstance(value, str) else values.dumps(value)
