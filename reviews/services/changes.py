"""How every change to a review begins and ends. Locking it first does what its deadline calls for."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from accounts.models import Caller, User
from audit import trail
from audit.actors import SYSTEM, Actor
from core import wakeups
from core.db.prepared import Prepared
from core.db.transactions import atomic
from core.errors import Conflict
from notifications import outbox
from reviews import access, quorum, routing, subjects
from reviews.models import Execution, Kind, OnTimeout, Review
from reviews.policy import precedent

TIMEOUT = Actor("timeout", "on_timeout")
ENDINGS = {
    f"review.{ending}"
    for ending in ["approved", "rejected", "expired", "cancelled", "voided", "succeeded", "failed", "unknown"]
}


@contextmanager
def locked(review_id: UUID, *, seen_by: Caller | None) -> Iterator[Review]:
    """One transaction, with the review locked and its deadlines applied. None is the system's view."""
    while True:
        with atomic():
            found = _belonging.first(review_id)
            if found is None:
                raise access.no_such_review()
            agent_id, subject_type, subject_id = found
            if seen_by and not access.may_see(review_id, agent_id, seen_by):
                raise access.no_such_review()
            subjects.named(subject_type).lock(subject_id)
            review = for_update.one(review_id)
            if not review.is_overdue:
                yield review
                return
            # This commits by itself, or the refusal that usually follows would roll it back.
            _lapse(review)


def save(review: Review, event: str, /, *, actor: Actor, **data: Any) -> None:
    review.revision += 1
    review.updated_at = timezone.now()
    review.save()
    note(review, event, actor=actor, **data)
    wakeups.announce(review.pk)


def note(review: Review, event: str, /, *, actor: Actor, **data: Any) -> None:
    """Record and publish an event, when another write saves its change."""
    trail.record(event, review, actor=actor, **data)
    callback = (review.callback_id, review.callback_url if event in ENDINGS else "")
    outbox.publish(event, review, callback=callback)


def conclude(review: Review, event: str, /, *, actor: Actor, **data: Any) -> None:
    """Save an ending, and hand it to the review's subject in the same transaction."""
    save(review, event, actor=actor, **data)
    subjects.of(review).take_result(review, actor)


def conflict(review: Review, detail: str, code: str) -> Conflict:
    """Tells whoever lost a race what happened instead."""
    return Conflict(
        detail,
        code=code,
        state=review.state,
        execution=review.execution,
        decided_by=review.decided_by or None,
    )


def already_decided(review: Review) -> Conflict:
    if review.decided_by_kind == SYSTEM.kind and not review.decision:
        return conflict(review, f"This review has {review.state}.", f"already_{review.state}")
    detail = f"This review was already {review.state} by {review.decided_by}."
    return conflict(review, detail, f"already_{review.state}")


def _lapse(review: Review) -> None:
    if review.release_at and quorum.is_met(review):
        _release(review)
    elif review.release_at:
        review.take_back()
        save(review, "review.reopened", actor=SYSTEM, reason="An approver can no longer vote on it.")
        routing.announce(review, again=True)
    elif review.is_pending:
        _time_out(review)
    elif review.execution == Execution.UNCLAIMED:
        review.void()
        conclude(review, "review.voided", actor=SYSTEM)
    else:
        review.finish(Execution.UNKNOWN)
        save(review, "review.unknown", actor=SYSTEM)
        announce_unknown(review)


def _release(review: Review) -> None:
    vote = review.votes.filter(version=review.version, approves=True).latest("pk")
    said = {"decision": vote.decision, "reason": vote.reason}
    review.approve(vote.voter.actor, **said)
    conclude(review, "review.approved", actor=vote.voter.actor, payload_hash=review.payload_hash, **said)


def approve_if_met(review: Review) -> bool:
    """For when the seats or the people have changed, and the votes so far now suffice."""
    if review.release_at or not quorum.is_met(review):
        return False
    if review.undo:
        review.hold_for_undo(review.undo)
        save(review, "review.held", actor=SYSTEM)
    else:
        _release(review)
    return True


def _twin_was_rejected(review: Review) -> bool:
    return review.kind == Kind.ACTION and bool(precedent.rejected_since(review, review.created_at))


def _time_out(review: Review) -> None:
    if review.on_timeout == OnTimeout.ESCALATE:
        review.escalate()
        review.seats.update(count=0)
        routing.require(review, review.escalate_to)
        save(review, "review.escalated", actor=SYSTEM, approvers=review.escalate_to)
        if not approve_if_met(review):
            routing.announce(review)
    elif review.on_timeout == OnTimeout.APPROVE and not _twin_was_rejected(review):
        review.approve(TIMEOUT, reason="Nobody decided in time, and on_timeout says to approve.")
        conclude(
            review, "review.approved", actor=TIMEOUT, payload_hash=review.payload_hash, reason=review.reason
        )
    else:
        review.expire(SYSTEM)
        conclude(review, "review.expired", actor=SYSTEM)
        if review.kind == Kind.ACTION:
            outbox.notify("review.expired", review, [review.owner])


def announce_unknown(review: Review) -> None:
    voters = [vote.voter for vote in review.votes.filter(version=review.version)]
    others = voters or User.objects.filter(is_superuser=True)
    outbox.notify("review.unknown", review, [review.owner, *others])


@Prepared
def _belonging(review_id: UUID) -> QuerySet[Review, tuple[int | None, str, str]]:
    return Review.objects.filter(pk=review_id).values_list("agent_id", "subject_type", "subject_id")


@Prepared
def for_update(review_id: UUID) -> QuerySet[Review]:
    return Review.objects.select_for_update().filter(pk=review_id)
