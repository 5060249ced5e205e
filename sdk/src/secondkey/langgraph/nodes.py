"""Approvals that a node acts on by itself, and their outcomes.

LangGraph resumes a node by running it again from its top, so it may compute other values than were reviewed.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from langgraph.types import interrupt

from secondkey import edits, failures, flows, protocol, values
from secondkey.adapting import Ruling
from secondkey.errors import AlreadyClaimed, Cancelled, SecondkeyError
from secondkey.flows import Flow
from secondkey.langgraph import shapes
from secondkey.review import Feedback, Review, Status

CHANGED = "When the graph resumed, its node asked about something other than what was approved."
NOT_ASKED = "When the graph resumed, its node was not seen to ask again."
PAUSED_AGAIN = "The node received the approval, and paused on another interrupt."

current: ContextVar["NodeClaims | None"] = ContextVar("secondkey.node_claims", default=None)


def approved(tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """Pause the graph for a review, and return the arguments as approved. Raises NotApproved otherwise.

    Act on what this returns. `arguments` is computed again on resume, and then only supplies the types.
    """
    if not (tool and isinstance(tool, str) and isinstance(arguments, dict)):
        raise TypeError('Give a name and a dict, as in approved("pay", {"amount": 40}).')
    shown = values.to_json(arguments, "arguments")
    answer = interrupt({"type": shapes.APPROVED_CALL, "tool": tool, "arguments": shown})
    claims = current.get()
    if claims is None or not (isinstance(answer, dict) and answer.get("type") == shapes.APPROVED_CALL):
        raise SecondkeyError("Only a reviewer can answer approved(). Resume the graph through Approvals.")
    if answer["review"] is None:
        raise SecondkeyError(answer["message"])

    review = Review.from_json(values.loads(answer["review"]))
    if not answer["may_run"]:
        raise protocol.refusal(review)
    try:
        if review.tool != tool:
            raise ValueError(f"it asked about {tool}")
        result = _with_types(review.data["arguments"], arguments, "arguments")
    except ValueError as error:
        claims.refuse(review.id)
        refusal = Cancelled(review)
        refusal.feedback = Feedback(
            "cancelled", f"The call to {review.tool} did not run. {CHANGED}", True, []
        )
        raise refusal from error
    claims.use(review)
    return result


def _with_types(value: Any, like: Any, place: str) -> Any:
    """The approved value, in the types of `like` wherever the two still have the same shape."""
    if isinstance(value, dict) and isinstance(like, dict) and all(isinstance(key, str) for key in like):
        return {key: _with_types(item, like.get(key), f"{place}.{key}") for key, item in value.items()}
    with suppress(TypeError, ValueError, ArithmeticError):
        if like is not None:
            return edits.applied(value, like, place)
    if values.dumps(values.MASK) in values.dumps(value):
        raise ValueError(f"the secret in {place} is gone")
    return values.plain(value)


@dataclass
class _Claim:
    review: Review
    claim_id: str
    interrupt_id: str
    task_id: str
    was_used: bool = False
    was_refused: bool = False


class NodeClaims:
    """The claims of one resume, and what each yes on this thread was given for."""

    def __init__(self) -> None:
        self._claims: list[_Claim] = []
        self._subjects: dict[str, str] = {}
        self._used: set[str] = set()

    @contextmanager
    def active(self) -> Iterator[None]:
        """Around one run of the graph."""
        self._used.clear()
        token = current.set(self)
        try:
            yield
        finally:
            current.reset(token)

    def remember(self, interrupt_id: str, subject: str | None) -> None:
        if subject:
            self._subjects[interrupt_id] = subject

    def expect(self, ruling: Ruling, interrupt_id: str, task_id: str) -> None:
        if ruling.review and ruling.claim_id:
            self._claims.append(_Claim(ruling.review, ruling.claim_id, interrupt_id, task_id))

    def use(self, review: Review) -> None:
        if review.id in self._used:
            raise AlreadyClaimed(review)  # The node is being retried.
        self._used.add(review.id)
        for claim in self._claims:
            claim.was_used |= claim.review.id == review.id

    def refuse(self, review_id: str) -> None:
        for claim in self._claims:
            claim.was_refused |= claim.review.id == review_id

    def checked(self, interrupt_id: str, value: Any, answer: Any) -> Any:
        """The answer for a plain `interrupt(value)`: a yes turns into a no if it was for another value."""
        if interrupt_id not in self._subjects:
            return answer
        is_same = self._subjects[interrupt_id] == shapes.subject_of(value)
        for claim in (each for each in self._claims if each.interrupt_id == interrupt_id):
            claim.was_used, claim.was_refused = is_same, not is_same
        if is_same:
            return answer
        protocol.logger.warning("%s It was told no. Use secondkey.langgraph.approved().", CHANGED)
        return shapes.refusal_for(answer)

    def close(self, error: BaseException | None, unfinished: Collection[str], *, resumed: bool) -> Flow[None]:
        """Report each claim's outcome. `unfinished` has the ids of the tasks that did not return."""
        claims: Sequence[_Claim]
        claims, self._claims = self._claims, []
        for claim in claims:
            outcome = _outcome(claim, error, claim.task_id in unfinished, resumed=resumed)
            yield from flows.report_or_log(claim.review, claim.claim_id, *outcome)


def _outcome(
    claim: _Claim, error: BaseException | None, is_unfinished: bool, *, resumed: bool
) -> tuple[Status, Any]:
    if not resumed:
        return "failed", {"error": "The graph was not resumed."}
    if claim.was_refused:
        return "failed", {"error": CHANGED}
    if error and is_unfinished:
        return "unknown", failures.report_of(error)[1]
    if not claim.was_used:
        return "unknown", {"error": NOT_ASKED}
    return "succeeded", PAUSED_AGAIN if is_unfinished else None
