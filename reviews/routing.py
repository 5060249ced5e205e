"""Giving a review its seats, and notifying the people who can fill them."""

from accounts import directory
from accounts.models import User
from notifications import outbox
from reviews import access, quorum, rows, watchers
from reviews.models import Review, Seat


def give_seats(review: Review, approvers: dict[str, int]) -> None:
    """Create the seats of a new review."""
    for seat in (seats := _seats(review, approvers)):
        seat.save_later()
    review.seat_counts = {seat.role_id: seat.count for seat in seats}


def set_seats(review: Review, approvers: dict[str, int]) -> None:
    """Set how many holders of each of these roles must approve."""
    seats = _seats(review, approvers)
    review.seat_counts = review.seat_counts | {seat.role_id: seat.count for seat in seats}
    Seat.objects.bulk_create(
        seats, update_conflicts=True, unique_fields=["review", "role"], update_fields=["count"]
    )


def _seats(review: Review, approvers: dict[str, int]) -> list[Seat]:
    role_ids = directory.role_ids()
    return [Seat(review=review, role_id=role_ids[role], count=count) for role, count in approvers.items()]


def notify_approvers(review: Review, *, again: bool = False) -> None:
    """Notify those who can still vote, and the administrators if they are too few.

    With `again`, skip anyone who was notified before.
    """
    available, voters = _available_approvers(review)
    channels = set(review.channels or ["email", "slack", "teams"]) - {"none"}
    in_chat = bool(channels) and not again and _notify_chats(review, channels)
    # Fall back to email if the chosen chat is not set up.
    if "email" in channels or (channels - {"webhook"} and not in_chat):
        outbox.notify("review.opened", review, available.keys() - voters, once=again)
    watchers.tell(review)
    stranded = not quorum.could_fill(review, available.values())
    if stranded != review.stranded:
        review.stranded = stranded
        review.save_later()
        if stranded:
            outbox.notify("review.stranded", review, User.objects.filter(is_superuser=True))


def _notify_chats(review: Review, channels: set[str]) -> bool:
    return outbox.notify_chats("review.opened", review, review.open_seats, channels)


def awaited_voters(review: Review) -> set[User]:
    available, voters = _available_approvers(review)
    return available.keys() - voters


def _available_approvers(review: Review) -> tuple[dict[User, set[int]], set[User]]:
    """Return everyone who has voted or is available to, with their roles, and the subset who have voted."""
    voted, passed_it_on = set(), set()
    if not review.is_untouched:
        voted = {vote.voter_id for vote in quorum.standing_votes(review)}
        passed_it_on = {each.giver_id for each in rows.passes(review.pk)}
    people = {
        person: roles
        for person, roles in access.eligible_voters(review).items()
        if person.pk in voted or not (person.is_away or person.pk in passed_it_on)
    }
    return people, {person for person in people if person.pk in voted}
