"""Where a review stands, in sentences. They name people and roles, and nothing of the call."""

from collections.abc import Iterator
from datetime import datetime

from core import durations
from reviews import quorum, routing
from reviews.models import Execution, OnTimeout, Review, State
from reviews.pages.evidence import STARTED

MAX_NAMED = 10
OUTCOMES: dict[str, str] = {
    Execution.UNCLAIMED: "It has not run yet.",
    Execution.CLAIMED: "It is running now.",
    Execution.SUCCEEDED: "It ran once, and succeeded.",
    Execution.FAILED: "It was tried, and failed.",
    Execution.UNKNOWN: "Its outcome is unknown: nobody knows whether it ran.",
}
AT_THE_DEADLINE: dict[str, str] = {
    OnTimeout.EXPIRE: "It expires",
    OnTimeout.ESCALATE: "It is escalated",
    OnTimeout.APPROVE: "*Unless someone rejects it, it is approved*",
}
DECIDERS = {"rule": "the rule {}", "grant": "a grant from {}", "timeout": "its timeout"}


def headline(review: Review) -> str:
    if review.release_at:
        return "Approved, and taking effect in a moment"
    if review.is_pending:
        return ("Urgent. " if review.urgent else "") + review.traits.headline
    if review.decision == "request_changes":
        return "Changes requested"
    return review.state_label


def of(review: Review) -> str:
    return " ".join(_while_pending(review) if review.is_pending else _ending(review))


def deadline(review: Review, posted_at: datetime) -> str:
    """As markup, which Slack shows in the reader's time zone. It stays true as time passes."""
    if review.release_at:
        return f"It can be undone until {_moment(review.release_at, '{time_secs}')}."
    when = _moment(review.expires_at, "{date_short_pretty} at {time}")
    left = durations.in_words(review.expires_at - posted_at)
    return f"{AT_THE_DEADLINE[review.on_timeout]} {when}, with {left} left when this was posted."


def warnings(review: Review) -> Iterator[str]:
    """What the page would point out to an approver."""
    if review.identity and Review.objects.about_the_same_thing(review).filter(execution__in=STARTED).exists():
        yield "A call about the same thing has run before."
    if review.earlier_id:
        yield "A person rejected a call like this earlier."
    if review.earlier_facts is not None:
        yield "Its facts have changed since someone last saw them."
    if review.messages.exists():
        yield "People have written about it on its page."


def _while_pending(review: Review) -> Iterator[str]:
    if not review.release_at:
        joint = " or " if review.traits.is_answered else " and "
        yield f"It needs {joint.join(f'{count} of {role}' for role, count in review.approvers.items())}."
    if voters := [str(vote.voter) for vote in quorum.counted_votes(review)]:
        yield f"Approved so far by {_names(voters)}."
    if sum(review.approvers.values()) > 1 and not review.release_at:
        yield f"Who can still agree: {_names(sorted(map(str, routing.awaited_voters(review)))) or 'nobody'}."


def _ending(review: Review) -> Iterator[str]:
    if review.state == State.EXPIRED:
        yield f"It expired: nobody decided in time, so {review.traits.on_expiry}."
        return
    by = DECIDERS.get(review.decided_by_kind, "{}").format(review.decided_by)
    if review.state == State.APPROVED and review.decided_by_kind == "person":
        by = _names([str(vote.voter) for vote in quorum.standing_votes(review) if vote.approves])
    yield f"{headline(review)} by {by}."
    if review.void_reason:
        yield f"It did not run: the approval is void, since {review.get_void_reason_display()}."
    elif review.traits.is_call:
        yield OUTCOMES.get(review.execution, "It did not run.")


def _names(names: list[str]) -> str:
    more = f" and {len(names) - MAX_NAMED} more" if len(names) > MAX_NAMED else ""
    return ", ".join(names[:MAX_NAMED]) + more


def _moment(when: datetime, layout: str) -> str:
    return f"<!date^{int(when.timestamp())}^{layout}|{when:%d %b %Y, %H:%M} UTC>"
