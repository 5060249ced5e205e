"""The wording of notices about reviews. A link in one only opens the review's page."""

import copy
from typing import Any

from accounts.models import User
from core import display, exactjson, payloads
from notifications.notices import Content, describers, event_types, register
from reviews import masking, quorum, routing, standing, subjects
from reviews.api.serializers import for_webhooks
from reviews.models import Execution, Message, Review, State
from tools import secrets


@register("review.opened")
def opened(review_id: str, person: User | None, kicker: str = "") -> Content | None:
    review = _load(review_id)
    if not review.is_pending or review.is_overdue or review.release_at:
        return None
    if person and person not in routing.awaited_voters(review):
        return None
    causes = standing.causes(review, person) if person else []
    kicker = kicker or (causes[0].headline if causes else review.traits.headline)
    context = _context(review) | {"kicker": kicker, "causes": causes}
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
    if review.is_requested_by(person):
        return _ending(
            review, "Expired without a decision", "Nobody decided in time, so it does not go ahead."
        )
    return Content(
        f"Expired without a decision: {review.summary}", "review_expired", _context(review), review.url
    )


@register("review.approved")
def approved(review_id: str, person: User) -> Content | None:
    review = _load(review_id)
    if review.state != State.APPROVED or review.execution == Execution.VOID:
        return None
    voters = " and ".join(str(vote.voter) for vote in quorum.standing_votes(review) if vote.approves)
    if review.traits.is_answered:
        return _ending(review, "Answered", f"{voters} answered it.")
    if review.decided_by_kind != "person":
        return _ending(review, "Approved", "It was approved without a person's decision.")
    if review.was_edited:
        news = f"{voters} approved it after it was edited. Its page shows what changed."
        return _ending(review, "Approved with changes", news)
    return _ending(review, "Approved", f"{voters} approved it.")


@register("review.rejected")
def rejected(review_id: str, person: User) -> Content:
    review = _load(review_id)
    if review.decision == "request_changes":
        return _ending(review, "Changes requested", f"{review.decided_by} sent it back for changes.")
    if review.traits.is_answered:
        return _ending(review, "Left unanswered", f"{review.decided_by} declined to answer.")
    who = review.decided_by if review.decided_by_kind == "person" else "Policy"
    return _ending(review, "Rejected", f"{who} rejected it, so it does not go ahead.")


@register("review.cancelled")
def cancelled(review_id: str, person: User) -> Content:
    review = _load(review_id)
    return _ending(review, "Cancelled", f"{review.decided_by} cancelled it, so it does not go ahead.")


@register("review.voided")
def voided(review_id: str, person: User) -> Content:
    review = _load(review_id)
    news = f"It was approved but did not run, since {review.get_void_reason_display()}."
    return _ending(review, "Did not run", news, with_reason=False)


def _ending(review: Review, kicker: str, news: str, *, with_reason: bool = True) -> Content:
    """For the requester, who may read neither the facts nor the internal notes."""
    reason = _safe(review.reason, review) if with_reason else ""
    context = {"review": _without_payloads(review), "kicker": kicker, "news": news, "reason": reason}
    return Content(f"{kicker}: {review.summary}", "review_ended", context, review.url)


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
    text = _safe(message.text, review)
    context = {"review": _without_payloads(review), "author": message.author, "text": text}
    return Content(f"{message.author} wrote about: {review.summary}", "review_message", context, review.url)


def _safe(text: str, review: Review) -> str:
    return display.exposed(display.without_secrets(secrets.scrubbed(text, review.secrets)))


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
