"""How every change to a review begins and ends: under its lock, then saved, recorded and announced."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from accounts.models import Caller
from audit import trail
from audit.actors import SYSTEM, Actor
from core import wakeups
from core.errors import Conflict
from notifications import outbox
from reviews import access
from reviews.models import Execution, Review


@contextmanager
def locked(review_id: UUID, *, seen_by: Caller | None) -> Iterator[Review]:
    """One transaction, with the review locked and its deadlines applied. None is the system's view."""
    reviews = Review.objects.visible_to(seen_by) if seen_by else Review.objects.all()
    while True:
        with transaction.atomic():
            review = reviews.select_for_update().filter(pk=review_id).first()
            if review is None:
                raise access.no_such_review()
            if not review.is_overdue:
                yield review
                return
            # This commits by itself, or the refusal that usually follows would roll it back.
            _lapse(review)


def save(review: Review, event: str, /, *, actor: Actor, **data: Any) -> None:
    review.revision += 1
    review.updated_at = timezone.now()
    review.save()
    trail.record(event, review, actor=actor, **data)
    wakeups.announce(review.pk)


def conflict(review: Review, detail: str, code: str) -> Conflict:
    """Tells whoever lost a race what happened instead."""
    return Conflict(
        detail,
        code=code,
        state=review.state,
        execution=review.execution,
        decided_by=review.decided_by or None,
    )


def already_settled(review: Review) -> Conflict:
    if review.decided_by_kind == SYSTEM.kind and not review.decision:
        return conflict(review, f"This review has {review.state}.", f"already_{review.state}")
    detail = f"This review was already {review.state} by {review.decided_by}."
    return conflict(review, detail, f"already_{review.state}")


def _lapse(review: Review) -> None:
    if review.is_pending:
        review.expire(SYSTEM)
        save(review, "review.expired", actor=SYSTEM)
        outbox.notify("review.expired", review, [review.owner])
    elif review.execution == Execution.UNCLAIMED:
        review.void()
        save(review, "review.voided", actor=SYSTEM)
    else:
        review.finish(Execution.UNKNOWN)
        save(review, "review.unknown", actor=SYSTEM)
        announce_unknown(review)


def announce_unknown(review: Review) -> None:
    voters = [vote.voter for vote in review.votes.filter(version=review.version)]
    outbox.notify("review.unknown", review, [review.owner, *voters])
