"""What an agent's planner needs to hear: what was refused or changed, and why."""

from typing import Any, NamedTuple

from core import exactjson
from reviews.models import Execution, Kind, Review, State

MAX_CHANGES_IN_MESSAGE = 20
MAX_VALUE_CHARS = 200


class Feedback(NamedTuple):
    code: str
    message: str
    retryable: bool
    changes: list[dict[str, Any]]


def feedback_on(review: Review) -> Feedback:
    changes = review.changes
    code, message, retryable = _verdict(review, changes)
    return Feedback(code, message, retryable, changes)


def _verdict(review: Review, changes: list[dict[str, Any]]) -> tuple[str, str, bool]:
    call = f"the call to {review.tool}"
    why = f" Reason: {review.reason}" if review.reason else ""
    if review.kind == Kind.QUESTION:
        return _on_question(review, why)
    if review.kind == Kind.SUBMISSION:
        return (
            review.state,
            f"The submission is {review.state}.{why}",
            review.state != State.APPROVED and not review.is_pending,
        )
    match review.state:
        case State.PENDING:
            return "pending", f"A person has yet to decide on {call}. It has not run.", False
        case State.REJECTED if review.decided_by_kind == "rule":
            return "denied", f"Policy does not allow {call}, so it did not run. Do not repeat it.{why}", False
        case State.REJECTED if review.decided_by_kind == "memory":
            return (
                "rejected",
                f"A person rejected this same call before, so it did not run. Do not repeat it.{why}",
                False,
            )
        case State.REJECTED:
            advice = "You may propose it again." if review.allow_retry else "Do not repeat it unchanged."
            return (
                "rejected",
                f"A person rejected {call}, so it did not run. {advice}{why}",
                review.allow_retry,
            )
        case State.EXPIRED:
            return "expired", f"Nobody decided on {call} in time, so it did not run. You may ask again.", True
        case State.CANCELLED:
            return "cancelled", f"The review of {call} was cancelled, so it did not run.{why}", False
    if review.execution == Execution.VOID:
        return (
            "void",
            f"The approval of {call} was not used in time, so it did not run. You may ask again.",
            True,
        )
    if changes:
        return "edited", f"A person changed {call} before approving it: {_listed(changes)}.{why}", False
    if review.decided_by_kind != "person":
        return "approved", f"The call to {review.tool} was approved automatically.{why}", False
    return "approved", f"A person approved {call}.{why}", False


def _on_question(review: Review, why: str) -> tuple[str, str, bool]:
    if review.state == State.APPROVED:
        return "answered", f"A person answered: {exactjson.dumps(review.answer)}{why}", False
    said = {State.PENDING: "Nobody has answered yet.", State.REJECTED: "A person declined to answer."}
    return (
        review.state,
        said.get(review.state, "The question got no answer.") + why,
        review.state == State.EXPIRED,
    )


def _listed(changes: list[dict[str, Any]]) -> str:
    sentences = [_in_words(change) for change in changes[:MAX_CHANGES_IN_MESSAGE]]
    if left_out := len(changes) - len(sentences):
        sentences.append(f"and {left_out} more")
    return "; ".join(sentences)


def _in_words(change: dict[str, Any]) -> str:
    if "to" not in change:
        return f"{change['path']} was removed"
    if "from" not in change:
        return f"{change['path']} was added as {_short(change['to'])}"
    return f"{change['path']} from {_short(change['from'])} to {_short(change['to'])}"


def _short(value: Any) -> str:
    text = exactjson.dumps(value)
    return text if len(text) <= MAX_VALUE_CHARS else text[:MAX_VALUE_CHARS] + "…"
