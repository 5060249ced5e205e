"""Who may do what with a review. Being an administrator gives no vote."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from django.db.models import Q

from accounts import auditors, directory
from accounts.models import Agent, Caller, User
from audit import withholding
from core.errors import Forbidden, NotFound
from reviews import rows, subjects
from reviews.models import Review, Vote


def no_such_review() -> NotFound:
    return NotFound("There is no such review, or you may not see it.")


def may_see(review: Review, caller: Caller) -> bool:
    if isinstance(caller, Agent):
        return review.agent_id == caller.pk
    if review.traits.is_hidden_from_requester and review.is_requested_by(caller):
        return False
    # Most callers hold a seat, and checking that needs no query.
    if _holds_a_seat(review, caller) or Review.objects.visible_to(caller).filter(pk=review.pk).exists():
        return True
    return caller in (subjects.of(review).sponsors(review) or ())


@withholding.register
def _events_of_hidden_reviews(reader: User) -> Q:
    """The reason for withholding a result can quote it."""
    hidden = Review.objects.hidden_from(reader).order_by().values_list("pk", flat=True)
    return Q(subject_type="review", subject_id__in=[str(pk) for pk in hidden])


def reads_all_facts(person: User) -> bool:
    return person.reads_everything


def may_read_facts(review: Review, caller: Caller | None) -> bool:
    """Also covers text that was made from them. Being its agent or its requester is not enough."""
    if not isinstance(caller, User):
        return False
    if reads_all_facts(caller):
        return True
    # A role that an escalation replaced has a seat with a count of 0.
    has_a_seat = any(directory.holds(caller.pk, role) for role in review.seat_counts)
    return not disqualification(review, caller) if has_a_seat else caller in eligible_voters(review)


def may_read_notes(review: Review, person: User) -> bool:
    """Internal notes are for its reviewers, and for an auditor who has no stake in it."""
    if person.is_auditor:
        return not (review.is_requested_by(person) or subjects.of(review).disqualification(review, person))
    return not vote_refusal(review, person)


def eligible_voters(review: Review, votes: Sequence[Vote] | None = None) -> dict[User, set[int]]:
    """Return everyone who could vote now, each with the roles whose seats they could fill.

    Pass `votes` if someone has voted since the review was read.
    """
    other_levels = _approvers_of_other_levels(review)
    roles: dict[User, set[int]] = defaultdict(set)
    for role, holder, stand_in in _holders(review, votes):
        if not _disqualification(review, holder, other_levels):
            roles[holder].add(role)
            if stand_in and not _disqualification(review, stand_in, other_levels):
                roles[stand_in].add(role)
    return dict(roles)


def stands_in_for(review: Review, person: User) -> set[User]:
    return {holder for _, holder, stand_in in _holders(review) if stand_in == person}


def _holders(review: Review, votes: Sequence[Vote] | None = None) -> Iterator[tuple[int, User, User | None]]:
    """Yield each seat's role, each holder of that role, and whoever stands in for the holder.

    A holder who has not voted lends their seat to one person. That is whoever they passed the review to, or
    else whoever has already voted in their place, or else their deputy while they are away.
    """
    if votes is None:
        votes = [] if review.is_untouched else rows.votes_on(review.pk, review.version)
    voters = {vote.voter_id for vote in votes if not vote.void}
    lent = {holder: vote.voter for vote in votes if not vote.void for holder in vote.in_place_of or []}
    lent |= {} if review.is_untouched else {each.giver_id: each.user for each in rows.passes(review.pk)}
    for role in review.open_seats:
        for holder in directory.holders_of(role):
            stand_in = lent.get(holder.pk) or (holder.deputy if holder.is_away else None)
            can_lend = stand_in and stand_in.is_active and holder.pk not in voters
            yield role, holder, stand_in if can_lend else None


def _holds_a_seat(review: Review, person: User) -> bool:
    return any(directory.holds(person.pk, role) for role in review.open_seats)


def disqualification(review: Review, person: User) -> Forbidden | None:
    """Return why this person may not vote, whatever roles they hold."""
    return _disqualification(review, person, _approvers_of_other_levels(review))


def qualified(review: Review, people: Iterable[User]) -> list[User]:
    """Those who have no `disqualification`."""
    other_levels = _approvers_of_other_levels(review)
    return [person for person in people if not _disqualification(review, person, other_levels)]


def vote_refusal(review: Review, person: User) -> Forbidden | None:
    if refusal := disqualification(review, person):
        return refusal
    if _holds_a_seat(review, person) or person in eligible_voters(review):
        return None
    roles = " or ".join(f'"{role}"' for role in review.approvers)
    detail = f"Only a holder of the role {roles} can decide this." if roles else "Policy settled this."
    return Forbidden(detail, code="not_an_approver")


def settle_refusal(review: Review, person: User) -> Forbidden | None:
    """Administrators may settle an unknown outcome too, because settling approves nothing."""
    if person.is_superuser and not review.is_requested_by(person):
        return None
    return vote_refusal(review, person)


def takes_part(review: Review, caller: Caller) -> bool:
    """Its agent, its requester and its reviewers can write on a review, and cancel it."""
    if isinstance(caller, Agent):
        return review.agent_id == caller.pk
    if caller.is_auditor:
        return False
    if (sponsors := subjects.of(review).sponsors(review)) is not None:
        return caller in sponsors or not vote_refusal(review, caller)
    return review.is_requested_by(caller) or caller == review.contact or not vote_refusal(review, caller)


def check_takes_part(review: Review, caller: Caller) -> None:
    if not takes_part(review, caller):
        raise Forbidden("Only this review's agent, requester or reviewers can do that.", code="not_a_party")


def _disqualification(review: Review, person: User, other_levels: set[int]) -> Forbidden | None:
    if person.is_auditor:
        return auditors.refusal()
    if refusal := subjects.of(review).disqualification(review, person):
        return refusal
    may_approve_own = review.allow_self_approval or (
        review.starter_may_approve and person.pk == review.starter_id
    )
    if review.is_requested_by(person) and not may_approve_own:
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
