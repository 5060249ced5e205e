"""Whether the approvals so far fill a review's seats. One person fills one seat."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from operator import attrgetter
from typing import TypeVar

from accounts.models import User
from reviews import access, rows
from reviews.models import Review, Vote

R = TypeVar("R", bound=Hashable)


def standing_votes(review: Review) -> list[Vote]:
    return [vote for vote in rows.votes_on(review.pk, review.version) if not vote.void]


def approval_by(person: User, review: Review) -> Vote | None:
    votes = [] if review.is_untouched else standing_votes(review)
    return next((vote for vote in votes if vote.approves and vote.voter_id == person.pk), None)


def counted_votes(review: Review) -> list[Vote]:
    """The approving votes that count now, oldest first. A voter who has lost their role no longer counts."""
    votes = standing_votes(review)
    eligible_voters = access.eligible_voters(review, votes) if votes else {}
    counted = (vote for vote in votes if vote.approves and vote.voter in eligible_voters)
    return sorted(counted, key=attrgetter("created_at"))


def void_votes(votes: Iterable[Vote]) -> None:
    for vote in votes:
        vote.void = True
        vote.save()


def is_met(review: Review) -> bool:
    votes = standing_votes(review)
    return is_met_by(review, [vote.voter for vote in votes if vote.approves], votes)


def is_met_by(review: Review, voters: Collection[User], votes: list[Vote] | None = None) -> bool:
    eligible_voters = access.eligible_voters(review, votes)
    return could_fill(review, [eligible_voters[voter] for voter in voters if voter in eligible_voters])


def takes_one(review: Review) -> bool:
    """Whether one approval is enough. If so, there is no need to load the other eligible voters."""
    return sum(review.open_seats.values()) == 1


def could_fill(review: Review, people: Collection[Collection[int]]) -> bool:
    needed = review.open_seats
    if review.traits.is_answered:
        return filled(needed, people) > 0  # One answer is enough, from any of its roles.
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
