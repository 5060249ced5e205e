"""The last step of every change to a review: save it, record it and publish it. The caller holds the lock."""

from functools import partial
from typing import Any

from django.db import transaction
from django.utils import timezone

from accounts.models import User
from audit import trail
from audit.actors import SYSTEM, Actor
from core import tracing, wakeups
from core.errors import Conflict
from notifications import outbox
from reviews import quorum, subjects, watchers
from reviews.models import Review, Vote

ENDINGS = {
    f"review.{ending}"
    for ending in ["approved", "rejected", "expired", "cancelled", "voided", "succeeded", "failed", "unknown"]
}
TOLD_TO_REQUESTER = ENDINGS - {"review.succeeded", "review.failed", "review.unknown"}


def save(review: Review, event: str, /, *, actor: Actor, **data: Any) -> None:
    review.revision += 1
    review.updated_at = timezone.now()
    review.save_later()
    record_event(review, event, actor=actor, **data)
    wakeups.announce(review.pk)


def record_event(review: Review, event: str, /, *, actor: Actor, **data: Any) -> None:
    """Write an audit event and queue its webhooks, without saving the review."""
    trail.record(event, review, actor=actor, **data)
    callback = (review.callback_id, review.callback_url if event in ENDINGS else "")
    outbox.publish(event, review, callback=callback)
    watchers.tell(review)
    if review.traceparent and event == f"review.{review.state}":
        _trace_the_wait(review)


def _trace_the_wait(review: Review) -> None:
    """One span, from the proposal to the decision."""
    names = ["id", "tool", "rule", "state", "decided_by_kind"]
    about = {f"secondkey.review.{name}": str(getattr(review, name)) for name in names}
    record = partial(tracing.record_past, "review", review.traceparent, review.created_at, about)
    transaction.on_commit(record, robust=True)


def conclude(review: Review, event: str, /, *, actor: Actor, **data: Any) -> None:
    """Save a review that has ended, and tell its subject in the same transaction."""
    save(review, event, actor=actor, **data)
    subjects.of(review).handle_ending(review, actor)
    if event in TOLD_TO_REQUESTER and (review.requester_id or review.starter_id):
        _tell_requester(review, event, actor)


def _tell_requester(review: Review, event: str, actor: Actor) -> None:
    """A call that is settled as it is proposed is never concluded, so only those that waited are told."""
    if review.channels != ["none"] and subjects.of(review).tells_requester(review):
        people = [each for each in (review.requester, review.starter) if each and each.actor != actor]
        outbox.notify(event, review, people, once=event == "review.expired")  # Its owner hears of that too.


def conflict(review: Review, detail: str, code: str) -> Conflict:
    """Build a 409 that says what state the review is in."""
    return Conflict(
        detail,
        code=code,
        state=review.state,
        execution=review.execution,
        decided_by=review.decided_by or None,
        void_reason=review.void_reason or None,
    )


def already_decided(review: Review) -> Conflict:
    if review.decided_by_kind == SYSTEM.kind and not review.decision:
        return conflict(review, f"This review has {review.state}.", f"already_{review.state}")
    ending = "sent back for changes" if review.decision == "request_changes" else review.state
    detail = f"This review was already {ending} by {review.decided_by}."
    return conflict(review, detail, f"already_{review.state}")


def approve_by_votes(review: Review, counted: list[Vote]) -> None:
    """Approve the review. The event lists every counted voter, and the last of them is `decided_by`."""
    last = counted[-1]
    if not review.is_untouched:
        quorum.void_votes([vote for vote in quorum.standing_votes(review) if vote not in counted])
    said = {"decision": last.decision, "reason": last.reason}
    review.approve(last.voter.actor, **said)
    conclude(
        review,
        "review.approved",
        actor=last.voter.actor,
        version=review.version,
        payload_hash=review.payload_hash,
        approved_by=[vote.voter.username for vote in counted],
        via=last.via,
        **said,
    )


def approve_if_met(review: Review) -> bool:
    """Approve if the votes so far are enough. Call it after the seats or the people have changed."""
    if review.release_at or not quorum.is_met(review):
        return False
    if review.undo:
        review.start_undo_window(review.undo)
        save(review, "review.held", actor=SYSTEM)
    else:
        approve_by_votes(review, quorum.counted_votes(review))
    return True


def notify_unknown(review: Review) -> None:
    voters = [vote.voter for vote in review.votes.filter(version=review.version)]
    others = voters or User.objects.filter(is_superuser=True)
    outbox.notify("review.unknown", review, [review.owner, *others])
