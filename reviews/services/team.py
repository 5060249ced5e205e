"""Keeping a review in front of someone who can decide it: passing it on, reminders, and changes of people."""

from uuid import UUID

from django.contrib.auth.models import Permission
from django.utils import timezone

from accounts import directory, people
from accounts.models import User
from audit.actors import SYSTEM
from core import jobs, sweep
from core.errors import Forbidden, Invalid
from core.validation import check_length
from notifications import outbox
from reviews import access, quorum, routing, subjects
from reviews.models import Review, State
from reviews.services.changes import already_decided, approve_if_met, save
from reviews.services.locking import locked
from tools import secrets


def pass_on(review_id: UUID, to: str, *, actor: User, reason: str = "") -> Review:
    """Give the actor's seat on this one review to another person."""
    check_length("reason", reason)
    with locked(review_id, seen_by=actor) as review:
        if refusal := access.vote_refusal(review, actor):
            raise refusal
        if not review.is_pending:
            raise already_decided(review)
        if refusal := pass_refusal(review, actor):
            raise refusal
        receiver, giver = _receiver(review, to, actor), _holder_of_seat(review, actor)
        review.passes.filter(giver=giver).delete()
        if receiver != giver:
            review.passes.create(
                user=receiver, giver=giver, permission=Permission.objects.get(codename="decide_review")
            )
        save(
            review,
            "review.passed",
            actor=actor.actor,
            to=receiver.username,
            reason=secrets.scrubbed(reason, review.secrets),
        )
        outbox.notify("review.opened", review, [receiver])
        routing.notify_approvers(review, again=True)
    return review


def pass_refusal(review: Review, voter: User) -> Forbidden | None:
    if any(vote.voter == voter for vote in quorum.standing_votes(review)):
        return Forbidden("You have voted, so you have no seat left to pass on.", code="already_voted")
    holder = _holder_of_seat(review, voter)
    if not any(directory.holds(holder.pk, role) for role in review.open_seats):
        return Forbidden("A deputy cannot pass a review on.", code="deputy")
    return None


def receivers(review: Review, giver: User, **only: int) -> list[User]:
    """Everyone to whom this person could pass the review."""
    taken = [giver.pk, *(vote.voter_id for vote in quorum.standing_votes(review))]
    people = (
        User.objects.filter(is_active=True, is_outsider=False, **only)
        .exclude(away_until__gt=timezone.now())
        .exclude(pk__in=taken)
        .exclude(pk__in=review.passes.values("user"))
    )
    return access.qualified(review, subjects.of(review).receivers(review, people))


def _holder_of_seat(review: Review, person: User) -> User:
    """If the review was passed to this person, they pass on the original giver's seat."""
    received = review.passes.filter(user=person).first()
    return received.giver if received else person


def recuse(review_id: UUID, person: User) -> None:
    """Stop a person from voting on this review, because they now have a stake in it."""
    with locked(review_id, seen_by=None) as review:
        review.recused.add(person)
        if review.is_pending:
            routing.notify_approvers(review, again=True)


def _receiver(review: Review, name: str, giver: User) -> User:
    person = User.objects.known_as(name)
    if person is None or not person.is_active:
        raise Invalid.at("to", f'There is no active person "{name}".')
    if person == giver or review.passes.filter(user=person).exists():
        raise Invalid.at("to", f"{person} has this review already.")
    if person.is_away:
        raise Invalid.at("to", f"{person} is away.")
    if any(vote.voter == person for vote in quorum.standing_votes(review)):
        raise Invalid.at("to", f"{person} has voted already.")
    if not receivers(review, giver, pk=person.pk):
        raise Invalid.at("to", f"{person} may not decide this review.")
    return person


@sweep.register
def send_reminders() -> None:
    sweep.each(
        list(Review.objects.filter(remind_at__lte=timezone.now()).values_list("pk", flat=True)), _remind
    )


def _remind(review_id: UUID) -> None:
    with locked(review_id, seen_by=None) as review:
        if review.remind_at and review.remind_at <= timezone.now():
            review.plan_reminder(timezone.now())
            review.save(update_fields=["remind_at"])
            outbox.notify("review.reminder", review, routing.awaited_voters(review))


@sweep.register
def end_absences() -> None:
    returned = User.objects.filter(away_until__lte=timezone.now())
    sweep.each(list(returned), lambda person: people.set_away(person, None, person.deputy, actor=SYSTEM))


@people.on_change
def _mark_for_routing(person: User) -> None:
    """Mark every pending review, because we no longer know which roles this person held."""
    Review.objects.filter(state=State.PENDING, needs_routing=False).update(needs_routing=True)
    job.hint()


def _route_all() -> bool:
    waiting = Review.objects.filter(needs_routing=True).values_list("pk", flat=True)
    sweep.each(list(waiting), _route_again)
    return False


def _route_again(review_id: UUID) -> None:
    with locked(review_id, seen_by=None) as review:
        if review.needs_routing:
            review.needs_routing = False
            review.save(update_fields=["needs_routing"])
            if review.is_pending and not approve_if_met(review):
                routing.notify_approvers(review, again=True)


job = jobs.Job("secondkey.routing", _route_all, threads=1)


@sweep.register
def _look_for_reviews_to_route() -> None:
    # Not `exists`, for which PostgreSQL reads the whole table until it has statistics.
    if Review.objects.filter(needs_routing=True).order_by("pk").values_list("pk").first():
        job.hint()
