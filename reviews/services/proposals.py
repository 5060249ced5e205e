"""Opening a review."""

from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import IntegrityError, transaction

from accounts.models import Agent, Role, User, handle
from audit import trail
from core import exactjson
from core.errors import Conflict, TooMany
from notifications import outbox
from reviews import access, policy
from reviews.models import Review, Seat, State
from reviews.services import deadlines
from reviews.summaries import summarise


def propose(*, actor: Agent, **proposal: Any) -> tuple[Review, bool]:
    """Returns the review, and whether it is new: the same idempotency key gives the first one again."""
    review = Review(agent=actor, agent_name=actor.name, **proposal)
    if earlier := _earlier(review):
        return earlier, False
    try:
        with transaction.atomic():
            _check_room(actor)
            _open(review, actor)
    except IntegrityError:
        # A twin request won the race for the key.
        if earlier := _earlier(review):
            return earlier, False
        raise
    return review, True


def _open(review: Review, agent: Agent) -> None:
    verdict = policy.judge()
    asked = timedelta(seconds=review.timeout_seconds) if review.timeout_seconds else verdict.timeout
    review.rule = verdict.rule
    review.due_at = review.expires_at = review.created_at + min(asked, verdict.timeout)
    review.requester = User.objects.known_as(review.on_behalf_of)
    review.requester_handle = handle(review.on_behalf_of)
    review.summary = summarise(review.tool, review.arguments)
    review.seal()
    review.save(force_insert=True)
    roles = Role.objects.in_bulk(verdict.approvers, field_name="name")
    Seat.objects.bulk_create(
        Seat(review=review, role=roles[n], count=c) for n, c in verdict.approvers.items()
    )
    trail.record(
        "review.created",
        review,
        actor=agent.actor,
        tool=review.tool,
        payload_hash=review.payload_hash,
        on_behalf_of=review.on_behalf_of,
        rule=review.rule,
        approvers=verdict.approvers,
    )
    outbox.notify("review.opened", review, access.approvers(review))


def _earlier(review: Review) -> Review | None:
    if not review.idempotency_key:
        return None
    earlier = Review.objects.filter(agent=review.agent, idempotency_key=review.idempotency_key).first()
    if earlier is None:
        return None
    same_call = (earlier.kind, earlier.tool) == (review.kind, review.tool)
    if not (same_call and exactjson.same(earlier.proposed_arguments, review.arguments)):
        raise Conflict(
            "This idempotency key was used for a different call. Use a new key for each call.",
            code="idempotency_key_reused",
            review_id=str(earlier.pk),
        )
    return deadlines.apply(earlier.pk) if earlier.is_overdue else earlier


def _check_room(agent: Agent) -> None:
    limit = settings.SECONDKEY_MAX_PENDING_REVIEWS
    if agent.reviews.filter(state=State.PENDING).count() >= limit:
        detail = f"This agent is at its limit of {limit:,} pending reviews (SECONDKEY_MAX_PENDING_REVIEWS)."
        raise TooMany(detail, code="too_many_pending")
