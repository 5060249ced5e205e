"""Holding back what a call returned until a person releases it. See `review_result` in a policy."""

from datetime import timedelta
from typing import Any

from accounts import directory
from audit.actors import SYSTEM
from reviews import subjects
from reviews.models import Kind, Review, State
from reviews.policy import judge, versions
from reviews.policy.judge import Verdict
from reviews.policy.rules import Effect, Route
from reviews.services import claims
from reviews.services.changes import conclude, save
from reviews.services.proposals import open_review
from tools import secrets

SUBJECT_TYPE = "review"
WITHHELD = {"withheld": True}
INHERITED = ["tool", "agent_name", "proposer", "on_behalf_of", "requester_id", "starter_id", "barred_id"]


def is_needed(call: Review) -> bool:
    """A rule asked for it when the call was proposed, or asks for it now."""
    return bool(call.result_route or judge.result_route(call))


def hold(call: Review, outcome: dict[str, Any], *, attachments: list[dict[str, Any]] | None = None) -> Review:
    """Open the review of a call's `result` or `error`. The caller holds the lock. The call stays claimed."""
    asked = call.result_route or judge.result_route(call)
    assert asked
    call.result_route = asked
    review = Review(
        kind=Kind.RESULT,
        subject_type=SUBJECT_TYPE,
        subject_id=str(call.pk),
        arguments=outcome,
        attachments=attachments,
        secret_fields=secrets.fields_holding(outcome, call.secrets) or None,
        run_secrets=sorted(call.secrets) or None,
        run_by_server=True,
        traceparent=call.traceparent,
        admin_only=call.admin_only,
        **{name: getattr(call, name) for name in INHERITED},
    )
    review.locked_subject = call
    review.summary = subjects.of(review).summarise(review)
    why = f'The rule "{asked["rule"]}" has a person see this before the caller does.'
    verdict = Verdict(Effect.REVIEW, _route(asked), asked["rule"], why)
    open_review(review, verdict, actor=SYSTEM, owner=call.barred)
    save(call, "review.result_held", actor=SYSTEM, result_review=str(review.pk))
    return review


def withhold(call: Review, reason: str) -> None:
    """Cancel the review of a call's result, if one is pending. The caller holds the lock."""
    held = Review.objects.filter(subject_type=SUBJECT_TYPE, subject_id=str(call.pk), state=State.PENDING)
    for review in held.exclude(subject_id="").select_for_update():  # As its index says.
        review.locked_subject = call
        review.cancel(SYSTEM, reason=reason)
        conclude(review, "review.cancelled", actor=SYSTEM, reason=reason)


def finish(call: Review, status: str, released: Review | None) -> None:
    """Record the call's true outcome, with only what a person released."""
    shown = released.arguments.get("result", released.arguments) if released else WITHHELD
    claims.finish(call, status, shown, actor=SYSTEM)


def _route(asked: dict[str, Any]) -> Route:
    """Its timeout only ever expires it. If a role has been deleted since, the default's approvers decide."""
    approvers = directory.with_current_names(asked["approvers"])
    if approvers.keys() - directory.role_ids().keys():
        approvers = directory.with_current_names(versions.current().default.route.approvers)
    return Route(approvers, timedelta(seconds=asked["seconds"]))
