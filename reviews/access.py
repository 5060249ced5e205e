"""Who may see a review, and who may do what with it. Being an administrator gives no vote."""

from django.db.models import QuerySet

from accounts.models import Agent, Caller, User
from core.errors import Forbidden, NotFound
from reviews.models import Review, Vote


def no_such_review() -> NotFound:
    return NotFound("There is no such review, or you may not see it.")


def is_routed_to(review: Review, person: User) -> bool:
    return any(seat.count and seat.role_id in person.role_ids for seat in review.seats.all())


def vote_refusal(review: Review, person: User) -> Forbidden | None:
    if review.is_requested_by(person) and not review.allow_self_approval:
        return Forbidden(
            "This was requested on your behalf, so someone else must decide it.", code="requester"
        )
    if not is_routed_to(review, person):
        roles = " or ".join(f'"{role}"' for role in review.approvers)
        return Forbidden(f"Only a holder of the role {roles} can decide this.", code="not_an_approver")
    if _approvers_of_other_levels(review).filter(voter=person).exists():
        return Forbidden(
            "You approved another step of this run, so someone else must decide.", code="other_level"
        )
    return None


def settle_refusal(review: Review, person: User) -> Forbidden | None:
    """An administrator may also say what became of an action, since that approves nothing."""
    if person.is_superuser and not review.is_requested_by(person):
        return None
    return vote_refusal(review, person)


def takes_part(review: Review, caller: Caller) -> bool:
    """Its agent, its requester and its reviewers can write on a review, and cancel it."""
    if isinstance(caller, Agent):
        return review.agent_id == caller.pk
    return review.is_requested_by(caller) or is_routed_to(review, caller)


def check_takes_part(review: Review, caller: Caller) -> None:
    if not takes_part(review, caller):
        raise Forbidden("Only this review's agent, requester or reviewers can do that.", code="not_a_party")


def approvers(review: Review) -> list[User]:
    """Everyone who could vote on it now."""
    holders = User.objects.filter(is_active=True, groups__in=review.seats.filter(count__gt=0).values("role"))
    free = holders.exclude(pk__in=_approvers_of_other_levels(review).values("voter")).distinct()
    return [person for person in free if review.allow_self_approval or not review.is_requested_by(person)]


def _approvers_of_other_levels(review: Review) -> QuerySet[Vote]:
    if not review.distinct_in:
        return Vote.objects.none()
    votes = Vote.objects.filter(approves=True, review__distinct_in=review.distinct_in)
    return votes.exclude(review__level=review.level)
