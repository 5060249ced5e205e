"""Deadlines hold whether or not the sweep runs, because `changes.locked` applies them."""

from datetime import timedelta
from uuid import UUID

from django.db.models import QuerySet

from accounts.models import Caller
from audit.actors import Actor
from core import sweep
from core.db.prepared import Prepared
from core.db.transactions import atomic
from reviews import access, routing
from reviews.models import Review
from reviews.services import grants
from reviews.services.changes import for_update, locked, save


def current(review_id: UUID, *, seen_by: Caller) -> Review:
    """The review as it stands now. It takes no lock unless a deadline has just passed."""
    review = _with_id.first(review_id)
    if review is None or not access.may_see(review_id, review.agent_id, seen_by):
        raise access.no_such_review()
    return apply(review_id) if review.is_overdue else review


def apply(review_id: UUID) -> Review:
    with locked(review_id, seen_by=None) as review:
        return review


@atomic()
def postpone(review_id: UUID, by: timedelta, *, actor: Actor, reason: str) -> None:
    """Give a pending review time that was lost, and leave it to people: it no longer approves by itself."""
    review = for_update.one(review_id)  # Not `locked`, which would apply the deadline that was missed.
    withdrawn = []
    if review.release_at:
        held = review.votes.filter(version=review.version, approves=True)
        withdrawn = [vote.voter.username for vote in held]
        held.delete()
        grants.revoke_all_given_with(review, actor=actor)
    review.postpone(by)
    save(review, "review.postponed", actor=actor, reason=reason, votes_withdrawn=withdrawn or None)
    if withdrawn:
        routing.announce(review)


@sweep.register
def apply_all() -> None:
    sweep.each(list(Review.objects.overdue().order_by("due_at").values_list("pk", flat=True)), apply)


@Prepared
def _with_id(review_id: UUID) -> QuerySet[Review]:
    return Review.objects.filter(pk=review_id)
