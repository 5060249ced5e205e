"""What happens to a review when its deadline passes."""

from datetime import timedelta
from uuid import UUID

from accounts import directory
from audit.actors import SYSTEM, Actor
from core.db.transactions import atomic
from reviews import quorum, routing, rows
from reviews.models import Execution, OnTimeout, Review, VoidReason
from reviews.policy import precedent
from reviews.services import grants
from reviews.services.changes import approve_by_votes, approve_if_met, conclude, notify_unknown, save

TIMEOUT = Actor("timeout", "on_timeout")


def apply_deadline(review: Review) -> None:
    """Apply the deadline of an overdue review. The caller holds the lock."""
    if review.release_at:
        _end_undo_window(review)
    elif review.is_pending:
        _time_out(review)
    elif review.execution == Execution.UNCLAIMED:
        review.void(VoidReason.NOT_CLAIMED)
        conclude(review, "review.voided", actor=SYSTEM, void_reason=VoidReason.NOT_CLAIMED.value)
    else:
        review.finish(Execution.UNKNOWN)
        save(review, "review.unknown", actor=SYSTEM)
        notify_unknown(review)


@atomic()
def postpone(review_id: UUID, by: timedelta, *, actor: Actor, reason: str) -> None:
    """Extend a pending review's deadline after a restore. A timeout then no longer approves it."""
    review = rows.for_update.one(review_id)  # Not `locked`, which would apply the deadline that was missed.
    withdrawn = []
    if review.release_at:
        held = review.votes.filter(version=review.version, approves=True)
        withdrawn = [vote.voter.username for vote in held]
        held.delete()
        grants.revoke_all_given_with(review, actor=actor)
    review.postpone(by)
    save(review, "review.postponed", actor=actor, reason=reason, votes_withdrawn=withdrawn or None)
    if withdrawn:
        routing.notify_approvers(review)


def _end_undo_window(review: Review) -> None:
    if quorum.is_met(review):
        approve_by_votes(review, quorum.counted_votes(review))
    else:
        review.take_back()
        save(review, "review.reopened", actor=SYSTEM, reason="An approver can no longer vote on it.")
        routing.notify_approvers(review, again=True)


def _time_out(review: Review) -> None:
    if review.on_timeout == OnTimeout.ESCALATE:
        _escalate(review)
    elif review.on_timeout == OnTimeout.APPROVE and not _similar_call_was_rejected(review):
        review.approve(TIMEOUT, reason="Nobody decided in time, and on_timeout says to approve.")
        conclude(
            review, "review.approved", actor=TIMEOUT, payload_hash=review.payload_hash, reason=review.reason
        )
    else:
        review.expire(SYSTEM)
        conclude(review, "review.expired", actor=SYSTEM)


def _escalate(review: Review) -> None:
    review.escalate()
    review.escalate_to = directory.with_current_names(review.escalate_to)
    routing.set_seats(review, dict.fromkeys(review.approvers, 0) | review.escalate_to)
    withdrawn = None
    if review.was_edited and quorum.is_met(review):
        # A timeout must never approve an edit, so the new approvers have to vote, or vote again.
        votes = quorum.standing_votes(review)
        withdrawn = [vote.voter.username for vote in votes]
        quorum.void_votes(votes)
    save(review, "review.escalated", actor=SYSTEM, approvers=review.escalate_to, votes_withdrawn=withdrawn)
    if not approve_if_met(review):
        routing.notify_approvers(review)


def _similar_call_was_rejected(review: Review) -> bool:
    return review.traits.remembers_rejection and bool(precedent.rejected_since(review, review.created_at))
