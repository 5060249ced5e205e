"""Who may do what with a review. Being an administrator gives no vote."""

from collections import defaultdict
from typing import Any
from uuid import UUID

from accounts.models import Agent, Caller, User
from core.errors import Forbidden, NotFound
from reviews import rows
from reviews.models import Kind, Review, Vote


def no_such_review() -> NotFound:
    return NotFound("There is no such review, or you may not see it.")


def may_see(review_id: UUID, agent_id: int | None, caller: Caller) -> bool:
    """`agent_id` is the review's. A person's usual reason has a quick query of its own."""
    if isinstance(caller, Agent):
        return agent_id == caller.pk
    holds_a_seat = rows.seats_open_to(review_id, caller.pk)
    return bool(holds_a_seat) or Review.objects.visible_to(caller).filter(pk=review_id).exists()


def electorate(review: Review) -> dict[User, set[int]]:
    """Everyone who could vote on it now, with the roles whose seats they could fill.

    A holder's roles are lent to whoever they passed the review to, or to their deputy while they
    are away, for as long as they have not voted themselves.
    """
    passed_to = {} if review.is_untouched else {each.giver_id: each.user for each in rows.passes(review.pk)}
    other_levels = _approvers_of_other_levels(review)
    roles: dict[User, set[int]] = defaultdict(set)
    holders: list[Any] = rows.holders(review.pk)
    for holder in holders:
        if _bar(review, holder, other_levels):
            continue
        roles[holder].add(holder.role)
        stand_in = passed_to.get(holder.pk) or (holder.deputy if holder.is_away else None)
        if stand_in and stand_in.is_active and not _bar(review, stand_in, other_levels):
            has_voted = review.votes.filter(voter=holder, version=review.version).exists()
            roles[stand_in].update([] if has_voted else [holder.role])
    return {person: held for person, held in roles.items() if held}


def bar(review: Review, person: User) -> Forbidden | None:
    """What keeps this person from voting, whatever roles they hold."""
    return _bar(review, person, _approvers_of_other_levels(review))


def vote_refusal(review: Review, person: User) -> Forbidden | None:
    if refusal := bar(review, person):
        return refusal
    if rows.seats_open_to(review.pk, person.pk) or person in electorate(review):
        return None
    roles = " or ".join(f'"{role}"' for role in review.approvers)
    detail = f"Only a holder of the role {roles} can decide this." if roles else "Policy settled this."
    return Forbidden(detail, code="not_an_approver")


def settle_refusal(review: Review, person: User) -> Forbidden | None:
    """An administrator may also say what became of an action, since that approves nothing."""
    if person.is_superuser and not review.is_requested_by(person):
        return None
    return vote_refusal(review, person)


def takes_part(review: Review, caller: Caller) -> bool:
    """Its agent, its requester and its reviewers can write on a review, and cancel it."""
    if isinstance(caller, Agent):
        return review.agent_id == caller.pk
    return review.is_requested_by(caller) or caller == review.contact or not vote_refusal(review, caller)


def check_takes_part(review: Review, caller: Caller) -> None:
    if not takes_part(review, caller):
        raise Forbidden("Only this review's agent, requester or reviewers can do that.", code="not_a_party")


def _bar(review: Review, person: User, other_levels: set[int]) -> Forbidden | None:
    if review.kind == Kind.SUBMISSION and review.recused.contains(person):
        return Forbidden("You maintain this listing, so another moderator must decide.", code="maintainer")
    if review.is_requested_by(person) and not review.allow_self_approval:
        return Forbidden(
            "This was requested on your behalf, so someone else must decide it.", code="requester"
        )
    if person.pk == review.barred_id:
        return Forbidden("You own what proposed this, and the rule asks for someone else.", code="owner")
    if person.pk in other_levels:
        return Forbidden(
            "You approved another step of this run, so someone else must decide.", code="other_level"
        )
    return None


def _approvers_of_other_levels(review: Review) -> set[int]:
    if not review.distinct_in:
        return set()
    votes = Vote.objects.filter(approves=True, review__distinct_in=review.distinct_in)
    return set(votes.exclude(review__level=review.level).values_list("voter", flat=True))
