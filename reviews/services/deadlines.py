"""Deadlines hold whether or not the sweep runs, because locking a review applies them."""

from uuid import UUID

from accounts.models import Caller
from core import sweep
from reviews import access
from reviews.models import Review
from reviews.services.changes import locked


def current(review_id: UUID, *, seen_by: Caller) -> Review:
    """The review as it stands now. It takes no lock unless a deadline has just passed."""
    review = Review.objects.visible_to(seen_by).filter(pk=review_id).first()
    if review is None:
        raise access.no_such_review()
    return apply(review_id) if review.is_overdue else review


def apply(review_id: UUID) -> Review:
    with locked(review_id, seen_by=None) as review:
        return review


@sweep.register
def apply_all() -> None:
    sweep.each(list(Review.objects.overdue().order_by("due_at").values_list("pk", flat=True)), apply)
