"""Opening a review."""

from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import IntegrityError, transaction

from accounts.models import Agent, User, handle
from audit import trail
from audit.actors import Actor
from core import exactjson
from core.errors import Conflict, TooMany
from reviews import policy, routing
from reviews.models import Review, State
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
            review.requester = User.objects.known_as(review.on_behalf_of)
            open_review(review, _judge(review), actor=actor.actor)
    except IntegrityError:
        # A twin request won the race for the key.
        if earlier := _earlier(review):
            return earlier, False
        raise
    return review, True


def open_review(review: Review, verdict: policy.Verdict, *, actor: Actor) -> None:
    """Put an unsaved review before the people that the verdict names, in the caller's transaction."""
    review.rule, review.on_timeout, review.escalate_to = verdict.rule, verdict.on_timeout, verdict.escalate_to
    review.due_at = review.expires_at = review.created_at + verdict.timeout
    review.requester_handle = handle(review.on_behalf_of)
    review.summary = review.summary or summarise(review.tool, review.arguments)
    review.seal()
    review.save(force_insert=True)
    routing.require(review, verdict.approvers)
    trail.record(
        "review.created",
        review,
        actor=actor,
        tool=review.tool,
        payload_hash=review.payload_hash,
        on_behalf_of=review.on_behalf_of,
        rule=review.rule,
        approvers=verdict.approvers,
    )
    routing.announce(review)


def _judge(review: Review) -> policy.Verdict:
    verdict = policy.judge()
    asked = timedelta(seconds=review.timeout_seconds) if review.timeout_seconds else verdict.timeout
    return verdict._replace(timeout=min(asked, verdict.timeout))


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
