"""Whether the approvals so far fill a review's seats. One person fills one seat."""

from collections.abc import Collection, Hashable, Mapping
from typing import TypeVar

from reviews import access, rows
from reviews.models import Kind, Review

R = TypeVar("R", bound=Hashable)


def is_met(review: Review) -> bool:
    # By roles as they are now: the vote of someone who has since lost theirs fills nothing.
    voters = {vote.voter_id for vote in rows.votes_on(review.pk, review.version) if vote.approves}
    return could_fill(
        review, [roles for person, roles in access.electorate(review).items() if person.pk in voters]
    )


def takes_one(review: Review) -> bool:
    """Then the approval of anyone who may vote meets it, and its roles' other holders need not be read."""
    return sum(seat.count for seat in rows.seats(review.pk)) == 1


def could_fill(review: Review, people: Collection[Collection[int]]) -> bool:
    needed = {seat.role_id: seat.count for seat in rows.seats(review.pk)}
    if review.kind == Kind.QUESTION:
        return filled(needed, people) > 0  # It takes one answer, from a holder of any of its roles.
    return bool(needed) and filled(needed, people) == sum(needed.values())


def filled(needed: Mapping[R, int], people: Collection[Collection[R]]) -> int:
    """The most seats that people with these roles can fill, whatever the order of their votes."""
    roles_of = list(people)
    sitting: dict[R, list[int]] = {role: [] for role in needed}

    def seat(person: int, tried: set[R]) -> bool:
        for role in roles_of[person]:
            if role in needed and role not in tried:
                tried.add(role)
                if len(sitting[role]) < needed[role]:
                    sitting[role].append(person)
                    return True
                # The role is full, but someone in it may have another seat to move to.
                for place, other in enumerate(sitting[role]):
                    if seat(other, tried):
                        sitting[role][place] = person
                        return True
        return False

    taken, seats = 0, sum(needed.values())
    for person in range(len(roles_of)):
        taken += taken < seats and seat(person, set())
    return taken
