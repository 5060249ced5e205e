"""Deadlines hold whether or not the sweep runs, because locking a review applies them."""

from uuid import UUID

from django.db.models import QuerySet

from accounts.models import Caller
from core import sweep
from core.db.prepared import Prepared
from reviews import access
from reviews.models import Review
from reviews.services.changes import locked


def current(review_id: UUID, *, seen_by: Caller) -> Review:
    """The review as it stands now. It takes no lock unless a deadline has just passed."""
    if not access.may_see(review_id, seen_by):
        raise access.no_such_review()
    review = _with_id.one(review_id)
    return apply(review_id) if review.is_overdue else review


def apply(review_id: UUID) -> Review:
    with locked(review_id, seen_by=None) as review:
        return review


@sweep.register
def apply_all() -> None:
    sweep.each(list(Review.objects.overdue().order_by("due_at").values_list("pk", flat=True)), apply)


@Prepared
def _with_id(review_id: UUID) -> QuerySet[Review]:
    return Review.objects.filter(pk=review_id)
