"""Prepared queries for one review and its votes, passes and messages. Every decision runs them."""

from typing import Any
from uuid import UUID

from django.db.models import Exists, Func, OuterRef, QuerySet, Subquery, TextField, Value
from django.db.models.functions import Concat

from core import snapshot
from core.db.prepared import Prepared
from reviews.models import Message, Pass, Review, Seat, Vote
from reviews.models.querysets import ReviewQuerySet


class _Joined(Func):
    """Joins a column's values with commas."""

    template = "COALESCE(%(function)s(%(expressions)s, ','), '')"
    function = "STRING_AGG"
    output_field = TextField()

    def as_sqlite(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        return self.as_sql(compiler, connection, function="GROUP_CONCAT")


def with_seats() -> ReviewQuerySet:
    """Load the seats in the same query.

    Do not use it to lock: after waiting for the lock, the seats would be stale.
    """
    seat = Concat("pk", Value(" "), "role", Value(" "), "count", output_field=TextField())
    seats = Seat.objects.filter(review=OuterRef("pk")).order_by().values(joined=_Joined(seat))
    return Review.objects.annotate(listed_seats=Subquery(seats))


@Prepared
def review(review_id: UUID) -> QuerySet[Review]:
    has_messages = Exists(Message.objects.filter(review=OuterRef("pk")))
    return with_seats().annotate(has_messages=has_messages).filter(pk=review_id)


@Prepared
def for_update(review_id: UUID) -> QuerySet[Review]:
    return Review.objects.select_for_update().filter(pk=review_id)


@Prepared
def for_update_if_free(review_id: UUID) -> QuerySet[Review]:
    return Review.objects.select_for_update(skip_locked=True).filter(pk=review_id)


@Prepared
def lock_unless_it_has_a_subject(review_id: UUID) -> QuerySet[Review, tuple[str, str, bool]]:
    """Gives its kind, its subject's id, and whether it is now locked. A subject must be locked first."""
    itself = Review.objects.select_for_update().filter(pk=review_id, subject_id="")
    return Review.objects.filter(pk=review_id).values_list("kind", "subject_id", Exists(itself))


@Prepared
def lock(review_id: UUID) -> QuerySet[Review, UUID]:
    return Review.objects.select_for_update().filter(pk=review_id).values_list("pk", flat=True)


@Prepared
def after_locking(review_id: UUID) -> QuerySet[Review]:
    return with_seats().annotate(generation=snapshot.generation_column()).filter(pk=review_id)


@Prepared
def votes(review_id: UUID) -> QuerySet[Vote]:
    """For a reply, which shows only each voter's name."""
    own = [field.name for field in Vote._meta.concrete_fields]
    return Vote.objects.filter(review=review_id).select_related("voter").only(*own, "voter__username")


@Prepared
def votes_on(review_id: UUID, version: int) -> QuerySet[Vote]:
    return Vote.objects.filter(review=review_id, version=version).select_related("voter")


@Prepared
def passes(review_id: UUID) -> QuerySet[Pass]:
    return Pass.objects.filter(content_object=review_id).select_related("user")


@Prepared
def messages(review_id: UUID) -> QuerySet[Message]:
    return Message.objects.filter(review=review_id)
