"""Questions and replies on a review. They never move its deadline."""

from uuid import UUID

from accounts.models import Caller
from core.errors import Invalid
from core.validation import check_length
from reviews import access
from reviews.models import Review
from reviews.services.changes import already_settled, locked, save

MAX_MESSAGES = 200


def post(review_id: UUID, text: str, *, actor: Caller) -> Review:
    check_length("text", text)
    if not text.strip():
        raise Invalid.at("text", "Write a message first.")
    with locked(review_id, seen_by=actor) as review:
        access.check_takes_part(review, actor)
        if not review.is_pending:
            raise already_settled(review)
        if review.messages.count() >= MAX_MESSAGES:
            raise Invalid(f"A review holds at most {MAX_MESSAGES} messages.", code="too_many_messages")
        message = review.messages.create(author=actor.actor.name, author_kind=actor.actor.kind, text=text)
        save(review, "review.message", actor=actor.actor, message=message.pk)
    return review
