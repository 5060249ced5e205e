from typing import Any, Self

from django.db import models
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from accounts.models import Agent, Caller, User
from core import payloads
from core.sizes import size_of, total_size
from reviews.models.parts import Message, Pass, Seat, Vote
from reviews.models.states import Execution, State
from reviews.models.traits import kinds_where


class ReviewQuerySet(models.QuerySet[Any]):
    def concerning(self, caller: Caller) -> Self:
        """An agent's own reviews, or those routed to or requested by a person."""
        if isinstance(caller, Agent):
            return self.filter(agent=caller)
        return self.filter(_routed_to(caller) | _requested_by(caller))._not_hidden_from(caller)

    def visible_to(self, caller: Caller) -> Self:
        """As `concerning`, but administrators, auditors and the agent's owner may also read it."""
        if isinstance(caller, Agent):
            return self.concerning(caller)
        if caller.reads_everything:
            return self._not_hidden_from(caller)
        reasons = _routed_to(caller) | _requested_by(caller) | Q(agent__in=caller.agents.all())
        return self.filter(reasons)._not_hidden_from(caller)

    def requested_by(self, person: User) -> Self:
        return self.filter(_requested_by(person))._not_hidden_from(person)

    def hidden_from(self, person: User) -> Self:
        return self.filter(_is_hidden_from(person))

    def _not_hidden_from(self, person: User) -> Self:
        return self.exclude(_is_hidden_from(person))

    def waiting_for(self, person: User) -> Self:
        if person.is_auditor:
            return self.none()
        voted = Vote.objects.filter(
            review=OuterRef("pk"), version=OuterRef("version"), voter=person, void=False
        )
        passed_on = Pass.objects.filter(content_object=OuterRef("pk"), giver=person)
        still_open = self.filter(state=State.PENDING, expires_at__gt=timezone.now(), release_at=None)
        return still_open.filter(
            _routed_to(person, count__gt=0),
            Q(revision=1) | (~Exists(voted) & ~Exists(passed_on)),  # See Review.is_untouched.
            _not_disqualified(person),
        )

    def to_be_settled_by(self, person: User) -> Self:
        if person.is_auditor:
            return self.none()
        unknown = self.filter(execution=Execution.UNKNOWN).exclude(_requested_by(person))
        return unknown if person.is_superuser else unknown.filter(_routed_to(person, count__gt=0))

    def stranded(self) -> Self:
        return self.filter(state=State.PENDING, stranded=True)

    def calls_of_agents(self) -> Self:
        """Neither questions nor workflows' steps."""
        return self.filter(kind__in=kinds_where(lambda kind: kind.is_call and kind.is_from_agent))

    def open_calls(self) -> Self:
        """Pending, or approved and not yet claimed."""
        return self.filter(execution=Execution.UNCLAIMED, kind__in=kinds_where(lambda kind: kind.is_call))

    def about_the_same_thing(self, review: Any) -> Self:
        """Other reviews with the same identity.

        An edit changes the identity, so edited reviews are also matched by the call as it was proposed.
        """
        alike = Q(identity=review.identity) | Q(was_edited=True, fingerprint=review.fingerprint)
        if review.was_edited:
            alike |= Q(identity=review.fingerprint)
        return self.filter(alike).exclude(pk=review.pk)

    def overdue(self) -> Self:
        return self.filter(due_at__lte=timezone.now())

    def for_listing(self) -> Self:
        return self.defer(*payloads.columns(self.model._meta.model, payloads.LARGE))

    def with_size(self) -> Self:
        """`size` is about the number of bytes that the API shows of each."""
        messages = total_size(Message.objects.filter(review=OuterRef("pk")), size_of("text"))
        return self.annotate(
            size=size_of(*payloads.columns(self.model._meta.model, payloads.LARGE)) + messages
        )


def facts_readable_by(person: User) -> Q:
    """The query that goes with `access.may_read_facts`, for someone who does not read all facts."""
    has_a_seat = Exists(Seat.objects.filter(review=OuterRef("pk"), role__in=person.groups.all()))
    stands_in = Q(state=State.PENDING) & _routed_to(person, count__gt=0)
    return (Q(has_a_seat) | stands_in) & _not_disqualified(person)


def _not_disqualified(person: User) -> Q:
    other_levels = Vote.objects.filter(
        ~Q(review__distinct_in=""), voter=person, approves=True, review__distinct_in=OuterRef("distinct_in")
    )
    return Q(
        ~Q(barred=person),
        ~Q(kind__in=kinds_where(lambda kind: kind.can_recuse)) | ~Q(recused=person),
        Q(allow_self_approval=True) | Q(starter_may_approve=True, starter=person) | ~_requested_by(person),
        Q(distinct_in="") | ~Exists(other_levels.exclude(review__level=OuterRef("level"))),
    )


def _routed_to(person: User, **seat: int) -> Q:
    return Q(Exists(Seat.objects.filter(review=OuterRef("pk"), role__in=person.role_ids, **seat))) | Q(
        Exists(Pass.objects.filter(content_object=OuterRef("pk"), user=person))
    )


def _is_hidden_from(person: User) -> Q:
    return Q(kind__in=kinds_where(lambda kind: kind.is_hidden_from_requester)) & _requested_by(person)


def _requested_by(person: User) -> Q:
    # The name covers an account that was made after the review; the link covers a rename.
    return Q(requester=person) | Q(starter=person) | Q(requester_handle__in=person.handles)
