"""Running an approval at most once: the claim before the action, and the outcome after it."""

from typing import Any
from uuid import UUID

from accounts.models import Agent, User
from audit.actors import Actor
from audit.models import Event
from core import exactjson, lookups
from core.errors import Conflict
from core.validation import check_length
from notifications import outbox
from reviews import access, guards, subjects
from reviews.models import Execution, Review, State
from reviews.services import rechecks, rejudging, stops
from reviews.services.changes import conflict, notify_unknown, record_event, save
from reviews.services.locking import locked

OPEN = (Execution.CLAIMED, Execution.UNKNOWN)


@lookups.retrying
def claim(review_id: UUID, claim_id: str, *, actor: Agent) -> Review:
    with locked(review_id, seen_by=actor) as review:
        if review.traits.is_answered:
            raise conflict(review, "A question has an answer, and nothing to claim.", "not_an_action")
        if review.run_by_server:
            raise conflict(review, "The server runs this itself. It cannot be claimed.", "run_by_server")
        if holds_claim(review, claim_id):
            return review
        if review.state != State.APPROVED:
            raise conflict(review, f"This review is {review.state}, not approved.", "not_approved")
        if review.execution == Execution.VOID:
            raise _void(review)
        if review.execution != Execution.UNCLAIMED:
            raise conflict(review, "This approval has been claimed already.", "already_claimed")
        if refusal := stops.obstacle(review) or guards.over(actor).refusal(review.tool, review.arguments):
            raise refusal
        if not (changed := rechecks.refusal(review)):
            record_claim(review, claim_id, actor=actor.actor)
            return review
        rejudging.void(review, changed)
    raise _void(review)  # Only now, so that the void is committed.


def _void(review: Review) -> Conflict:
    detail = f"This approval is void, since {review.get_void_reason_display()}."
    return conflict(review, detail, "approval_void")


def holds_claim(review: Review, claim_id: str) -> bool:
    """Whether this `claim_id` holds the claim. An agent may run the action only if it does."""
    return review.execution == Execution.CLAIMED and review.is_claimed_with(claim_id)


def report(review_id: UUID, claim_id: str, status: str, result: Any = None, *, actor: Agent) -> Review:
    """Record the outcome that the claim's holder reports. A late report still replaces `unknown`."""
    with locked(review_id, seen_by=actor) as review:
        if not review.is_claimed_with(claim_id):
            raise conflict(review, "That claim_id does not hold this review's claim.", "not_your_claim")
        if review.execution == status:
            return review
        if review.execution in OPEN:
            finish(review, status, result, actor=actor.actor)
            if status == Execution.UNKNOWN:
                notify_unknown(review)
            return review
        if review.settled_by and status != Execution.UNKNOWN:
            _dispute(review, status, actor)
    raise conflict(review, f"The outcome is on record as {review.execution}.", "already_reported")


def _dispute(review: Review, status: str, agent: Agent) -> None:
    """Keep the outcome that a person settled, but tell them that the agent reported another."""
    if not Event.objects.about(review).filter(type="review.disputed").exists():
        save(review, "review.disputed", actor=agent.actor, reason=f"It reports that the action {status}.")
        outbox.notify("review.disputed", review, [review.owner, User.objects.known_as(review.settled_by)])


def settle(review_id: UUID, status: str, result: Any = None, *, actor: User, reason: str = "") -> Review:
    """Record whether an action with an unknown outcome happened, as a person has found."""
    check_length("reason", reason)
    with locked(review_id, seen_by=actor) as review:
        if refusal := access.settle_refusal(review, actor):
            raise refusal
        if (review.execution, review.settled_by) == (status, actor.username):
            return review
        if review.execution != Execution.UNKNOWN:
            raise conflict(review, f"The outcome is not unknown: it is {review.execution}.", "not_unknown")
        review.settled_by = actor.username
        # An error that came with "unknown" can explain a failure, but is not the result of a success.
        kept = review.result if status == Execution.FAILED else None
        finish(review, status, kept if result is None else result, actor=actor.actor, reason=reason)
        subjects.of(review).handle_ending(review, actor.actor)
    return review


def record_claim(review: Review, claim_id: str | None, *, actor: Actor) -> None:
    """Claim a review that the caller has locked. A `claim_id` of None means that the server runs it."""
    review.claim(claim_id)
    save(review, "review.claimed", actor=actor, payload_hash=review.payload_hash)


def claim_and_finish(review: Review, status: str, result: Any, *, actor: Actor) -> None:
    """Claim for the server and record the outcome, when both happen in one transaction."""
    review.claim(None)
    record_event(review, "review.claimed", actor=actor, payload_hash=review.payload_hash)
    finish(review, status, result, actor=actor)


def finish(review: Review, status: str, result: Any, *, actor: Actor, reason: str = "") -> None:
    review.finish(status, result)
    digest = None if result is None else exactjson.digest(result, salt=review.salt)
    save(review, f"review.{status}", actor=actor, result_digest=digest, reason=reason)
