"""Whether the approvals so far fill a review's seats. One person fills one seat."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping
from typing import TypeVar

from accounts.models import User
from reviews.models import Review

R = TypeVar("R", bound=Hashable)


def is_met(review: Review) -> bool:
    needed = {seat.role_id: seat.count for seat in review.seats.all() if seat.count}
    return bool(needed) and filled(needed, _roles_of_approvers(review)) == sum(needed.values())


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

    return sum(seat(person, set()) for person in range(len(roles_of)))


def _roles_of_approvers(review: Review) -> list[set[int]]:
    # As they are now: the vote of someone who has since lost the role fills nothing.
    voters = review.votes.filter(version=review.version, approves=True).values("voter")
    roles = defaultdict(set)
    for person, role in User.objects.filter(pk__in=voters, is_active=True).values_list("pk", "groups"):
        roles[person].add(role)
    return list(roles.values())
