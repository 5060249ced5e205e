"""Reading one review's seats, votes, passes and messages. Every decision does, so the SQL is prepared."""

from typing import Any
from uuid import UUID

from django.db.models import F, QuerySet

from accounts.models import Role, User
from core.db.prepared import Prepared
from reviews.models import Message, Pass, Seat, Vote


@Prepared
def seats(review_id: UUID) -> QuerySet[Seat]:
    return Seat.objects.filter(review=review_id, count__gt=0).select_related("role")


@Prepared
def seats_open_to(review_id: UUID, person_id: int) -> QuerySet[Seat, int]:
    """By the person's own roles."""
    held = Seat.objects.filter(review=review_id, count__gt=0, role__user=person_id)
    return held.values_list("pk", flat=True)


@Prepared
def holders(review_id: UUID) -> QuerySet[User]:
    """Each active holder of a seat's role, once for each such `role`."""
    roles = Seat.objects.filter(review=review_id, count__gt=0).values("role")
    people = User.objects.filter(is_active=True, groups__in=roles)
    return people.annotate(role=F("groups")).select_related("deputy")


@Prepared
def votes(review_id: UUID) -> QuerySet[Vote]:
    return Vote.objects.filter(review=review_id).select_related("voter")


@Prepared
def votes_on(review_id: UUID, version: int) -> QuerySet[Vote]:
    return Vote.objects.filter(review=review_id, version=version)


@Prepared
def passes(review_id: UUID) -> QuerySet[Pass]:
    return Pass.objects.filter(content_object=review_id).select_related("user")


@Prepared
def messages(review_id: UUID) -> QuerySet[Message]:
    return Message.objects.filter(review=review_id)


@Prepared
def role_id(name: str) -> QuerySet[Any, int]:
    return Role.objects.filter(name=name).values_list("pk", flat=True)
