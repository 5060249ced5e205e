"""The wording of notices about reviews. A link in one only opens the review's page."""

import copy
from typing import Any

from accounts.models import User
from core import display, exactjson, payloads
from notifications.notices import Content, describers, event_types, register
from reviews import masking, routing, subjects
from reviews.api.serializers import for_webhooks
from reviews.models import Execution, Message, Review
from tools import secrets


@register("review.opened")
def opened(review_id: str, person: User | None, kicker: str = "") -> Content | None:
    review = _load(review_id)
    if not review.is_pending or review.is_overdue or review.release_at:
        return None
    if person and person not in routing.awaited_voters(review):
        return None
    kicker = kicker or review.traits.headline
    context = _context(review) | {"kicker": kicker}
    return Content(
        f"{kicker}: {review.summary}",
        review.traits.notice_template,
        context,
        review.url,
        review.expires_at,
        review.urgent,
    )


@register("review.reminder")
def reminder(review_id: str, person: User) -> Content | None:
    return opened(review_id, person, "Still waiting")


@register("review.stranded")
def stranded(review_id: str, person: User) -> Content | None:
    review = _load(review_id)
    if not (review.is_pending and review.stranded):
        return None
    return Content(f"Nobody can decide: {review.summary}", "review_stranded", _context(review))


@register("review.expired")
def expired(review_id: str, person: User) -> Content:
    review = _load(review_id)
    return Content(
        f"Expired without a decision: {review.summary}", "review_expired", _context(review), review.url
    )


@register("review.unknown")
def unknown(review_id: str, person: User) -> Content | None:
    review = _load(review_id)
    if review.execution != Execution.UNKNOWN:
        return None
    return Content(f"Did this run? {review.summary}", "review_unknown", _context(review))


@register("review.disputed")
def disputed(review_id: str, person: User) -> Content:
    review = _load(review_id)
    return Content(
        f"The agent contradicts the outcome: {review.summary}", "review_disputed", _context(review)
    )


@register("review.message")
def message(message_id: str, person: User) -> Content | None:
    message = Message.objects.get(pk=message_id)
    review = _load(message.review_id)
    if not review.is_pending:
        return None
    text = display.exposed(display.without_secrets(secrets.scrubbed(message.text, review.secrets)))
    context = {"review": _without_payloads(review), "author": message.author, "text": text}
    return Content(f"{message.author} wrote about: {review.summary}", "review_message", context, review.url)


def _load(review_id: Any) -> Review:
    review = Review.objects.defer("arguments", "original_arguments", "checkpoint").get(pk=review_id)
    # The page shows an argument that repeats a secret. A notice leaves the server, so it does not.
    review.summary = secrets.scrubbed(
        review.summary, [each for each in review.secrets if each in review.summary]
    )
    return review


def _without_payloads(review: Review) -> Review:
    """A digest holds up to a thousand notices at once."""
    light = copy.copy(review)
    for name in payloads.columns(Review, payloads.LARGE):
        if exactjson.is_large(vars(review).get(name)):
            setattr(light, name, None)
    return light


def _context(review: Review) -> dict[str, Any]:
    review = masking.for_people(review)
    context, whole = display.excerpt(subjects.of(review).context_for_notice(review), rows=8, width=200)
    return {
        "review": _without_payloads(review),
        "on_behalf_of": display.one_line(review.on_behalf_of, 100),
        "instructions": display.glimpse(review.instructions, 500),
        "context": context,
        "context_is_whole": whole,
    }


describers["review"] = lambda review_id: for_webhooks(Review.objects.get(pk=review_id))
event_types += [
    f"review.{name}"
    for name in [
        "created",
        "voted",
        "edited",
        "refreshed",
        "held",
        "undone",
        "reopened",
        "postponed",
        "message",
        "passed",
        "escalated",
        "tightened",
        "redirected",
        "approved",
        "rejected",
        "expired",
        "cancelled",
        "claimed",
        "result_held",
        "succeeded",
        "failed",
        "unknown",
        "voided",
        "disputed",
    ]
]
