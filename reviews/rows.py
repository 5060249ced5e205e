"""Reading one review, with its votes, passes and messages. Every decision does, so the SQL is prepared."""

from uuid import UUID

from django.db.models import QuerySet

from core.db.prepared import Prepared
from reviews.models import Message, Pass, Review, Vote


@Prepared
def review(review_id: UUID) -> QuerySet[Review]:
    return Review.objects.filter(pk=review_id)


@Prepared
def for_update(review_id: UUID) -> QuerySet[Review]:
    return Review.objects.select_for_update().filter(pk=review_id)


@Prepared
def subject_of(review_id: UUID) -> QuerySet[Review, tuple[str, str]]:
    return Review.objects.filter(pk=review_id).values_list("subject_type", "subject_id")


@Prepared
def votes(review_id: UUID) -> QuerySet[Vote]:
    return Vote.objects.filter(review=review_id).select_related("voter")


@Prepared
def votes_on(review_id: UUID, version: int) -> QuerySet[Vote]:
    return Vote.objects.filter(review=review_id, version=version).select_related("voter")


@Prepared
def passes(review_id: UUID) -> QuerySet[Pass]:
    return Pass.objects.filter(content_object=review_id).select_related("user")


@Prepared
def messages(review_id: UUID) -> QuerySet[Message]:
    return Message.objects.filter(review=review_id)
