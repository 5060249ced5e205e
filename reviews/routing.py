"""Bringing a review to the people who must decide it."""

from accounts.models import Role
from notifications import outbox
from reviews import access
from reviews.models import Review, Seat


def require(review: Review, approvers: dict[str, int]) -> None:
    """Set how many holders of each of these roles must approve."""
    roles = Role.objects.in_bulk(approvers, field_name="name")
    seats = [Seat(review=review, role=roles[name], count=count) for name, count in approvers.items()]
    Seat.objects.bulk_create(
        seats, update_conflicts=True, unique_fields=["review", "role"], update_fields=["count"]
    )


def announce(review: Review) -> None:
    if review.channels != ["none"]:
        outbox.notify("review.opened", review, access.approvers(review))
