"""Questions and replies on a review. They never move its deadline."""

from uuid import UUID

from accounts.models import Caller, User
from core.errors import Invalid
from core.validation import check_length
from notifications import outbox
from reviews import access, subjects
from reviews.models import Review
from reviews.services.changes import already_decided, save
from reviews.services.locking import locked

MAX_MESSAGES = 200


def post(review_id: UUID, text: str, *, actor: Caller) -> Review:
    check_length("text", text)
    if not text.strip():
        raise Invalid.at("text", "Write a message first.")
    with locked(review_id, seen_by=actor) as review:
        access.check_takes_part(review, actor)
        if not review.is_pending:
            raise already_decided(review)
        _add(review, text, actor)
    return review


def ask(review: Review, question: str, *, actor: User) -> None:
    """Post a reviewer's request for more information. The same text twice in a row is posted once."""
    question = question.strip() or "Please give more information."
    last = review.messages.last()
    if not last or (last.author, last.text) != (actor.username, question):
        _add(review, question, actor)


def _add(review: Review, text: str, author: Caller) -> None:
    earlier = list(review.messages.values_list("person", flat=True))
    if len(earlier) >= MAX_MESSAGES:
        raise Invalid(f"A review holds at most {MAX_MESSAGES} messages.", code="too_many_messages")
    person = author if isinstance(author, User) else None
    message = review.messages.create(
        person=person, author=author.actor.name, author_kind=author.actor.kind, text=text
    )
    save(review, "review.message", actor=author.actor, message=message.pk)
    involved = list(User.objects.filter(pk__in=[review.requester_id, review.starter_id, *earlier]))
    if (sponsors := subjects.of(review).sponsors(review)) is not None:
        involved = [*sponsors, *(each for each in involved if access.takes_part(review, each))]
    outbox.notify("review.message", message, [each for each in [*involved, review.contact] if each != person])
