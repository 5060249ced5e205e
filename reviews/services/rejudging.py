"""Judging an open call again, after the policy or its tool has changed. This never makes approval easier."""

from typing import Any, NamedTuple

from audit.actors import SYSTEM, Actor
from core.errors import Invalid
from reviews import routing, subjects, summaries, tightening, watchers
from reviews.models import Execution, Review, VoidReason
from reviews.models.search import forget_search_text
from reviews.policy.judge import Verdict, judge_again, judging_digest
from reviews.policy.rules import SCHEMA, Effect
from reviews.services import grants
from reviews.services.changes import conclude, save
from tools import secrets
from tools.registry import tool_named


class Refusal(NamedTuple):
    """Why a call cannot go ahead as it was approved or proposed."""

    cause: VoidReason
    why: str
    rule: str = ""
    private_error: str | None = None

    @property
    def explanation(self) -> str:
        return f"Its approval no longer holds, since {self.cause.label}. {self.why}"


class Changes(NamedTuple):
    """The stricter requirements that a pending call must now meet."""

    verdict: Verdict | None
    approvers: dict[str, int]
    fields: dict[str, Any]
    has_moved: bool


def is_outdated(review: Review) -> bool:
    """Whether a pending or unclaimed call must be judged again.

    A worker checks a claimed call itself, before each retry.
    """
    if not (review.traits.is_call and review.execution == Execution.UNCLAIMED) or review.can_no_longer_run:
        return False
    return _must_be_judged(review)


def assess(review: Review) -> Refusal | Changes | None:
    """Work out what judging again would do, and write nothing. None means that the call is not affected."""
    return _assess(review, VoidReason.POLICY_CHANGED) if _must_be_judged(review) else None


def _assess(review: Review, cause: VoidReason) -> Refusal | Changes | None:
    subject = subjects.of(review)
    try:
        verdict = subject.judge(review, judge_again)
    except Invalid as fault:
        why = f"It no longer fits the tool's schema. {secrets.scrubbed(fault.detail, review.secrets)}"
        return Refusal(VoidReason.TOOL_CHANGED, why, SCHEMA)
    if verdict and verdict.effect == Effect.DENY:
        return Refusal(cause, verdict.why, verdict.rule, verdict.private_error)
    has_moved = subject.destination(review).digest != review.destination
    verdict = verdict if verdict and verdict.effect == Effect.REVIEW else None
    if not review.is_pending:
        return _refusal_of_approval(review, verdict, has_moved)
    approvers = tightening.approvers_gained(review, verdict.route) if verdict else {}
    fields = tightening.stricter_fields(review, verdict, subject.owner(review)) if verdict else {}
    return Changes(verdict, approvers, fields, has_moved) if approvers or fields or has_moved else None


def apply(review: Review, *, cause: VoidReason = VoidReason.POLICY_CHANGED) -> None:
    """Judge the call again, and save the result. The caller holds the lock."""
    _mask_new_secrets(review)
    finding = _assess(review, cause)
    review.judged_under = judging_digest(review.tool)
    match finding:
        case Refusal() if review.is_pending:
            _reject(review, finding)
        case Refusal():
            void(review, finding)
        case Changes():
            _tighten(review, finding, cause)
        case None:
            review.save_later()
    if cause == VoidReason.FACTS_CHANGED and review.is_pending and not isinstance(finding, Changes):
        _explain_again(review)


def refusal_of_retry(review: Review) -> Refusal | None:
    """Return why a call that the server has claimed may not be attempted again."""
    finding = assess(review) if review.execution == Execution.CLAIMED else None
    return finding if isinstance(finding, Refusal) else None


def void(review: Review, refusal: Refusal) -> None:
    """Void an approval. Use it only if it is certain that the call has not run."""
    if review.execution == Execution.CLAIMED:
        review.release_claim()
    review.void(refusal.cause)
    review.rule_reason, review.private_error = refusal.explanation, refusal.private_error
    conclude(review, "review.voided", actor=SYSTEM, void_reason=refusal.cause.value, rule=refusal.rule)


def _explain_again(review: Review) -> None:
    """Its approvers stay, but the reason for them may speak of facts that it no longer has or lacks."""
    verdict = subjects.of(review).judge(review, judge_again)
    if verdict and verdict.effect == Effect.REVIEW and verdict.rule == review.rule and not verdict.allow_rule:
        verdict.explain_on(review)
    elif review.rule:
        review.rule_reason = "Its facts have changed since it was proposed. It keeps its approvers."
        review.rule_error, review.private_error = "", None


def _must_be_judged(review: Review) -> bool:
    return review.judged_under != judging_digest(review.tool) or _has_lost_its_grant(review)


def _has_lost_its_grant(review: Review) -> bool:
    return bool(review.grant and review.grant.revoked_at)


def _refusal_of_approval(review: Review, verdict: Verdict | None, has_moved: bool) -> Refusal | None:
    if has_moved:
        return Refusal(VoidReason.TOOL_CHANGED, _where_it_goes(review))
    if _has_lost_its_grant(review):
        return Refusal(VoidReason.POLICY_CHANGED, "The auto-approval that approved it was revoked.")
    if verdict is None or tightening.approval_stands(review, verdict, subjects.of(review).owner(review)):
        return None
    tool = tool_named(review.tool)
    if tool and tool.requires_approval and review.decided_by_kind != "person":
        return Refusal(VoidReason.TOOL_CHANGED, "Every call to it now needs a person.")
    return Refusal(
        VoidReason.POLICY_CHANGED,
        f"It now needs a new review. {verdict.why}",
        verdict.rule,
        verdict.private_error,
    )


def _where_it_goes(review: Review) -> str:
    if label := subjects.of(review).destination(review).label:
        return f"The server now sends the call to another address, at {label}."
    return "The server no longer makes the call itself."


def _mask_new_secrets(review: Review) -> None:
    tool, masked = tool_named(review.tool), review.secret_fields or []
    if new := [field for field in (tool and tool.secret_fields) or [] if field not in masked]:
        review.secret_fields = masked + new
        review.summary = subjects.of(review).summarise(review)
        review.private_summary = summaries.with_facts(review, tool)
        forget_search_text([review.pk])
        watchers.tell(review)


def _reject(review: Review, refusal: Refusal) -> None:
    actor = Actor("rule", refusal.rule)
    review.rule, review.rule_error, review.private_error = refusal.rule, "", refusal.private_error
    review.rule_reason = f"It was judged again, since {refusal.cause.label}."
    review.reject(actor, reason=refusal.why)
    # The event leaves out the reason, which can quote the payload.
    conclude(review, "review.rejected", actor=actor, cause=refusal.cause.value)


def _tighten(review: Review, changes: Changes, cause: VoidReason) -> None:
    was_overdue = review.is_overdue
    for name, value in changes.fields.items():
        setattr(review, name, value)
    if changes.verdict and (changes.approvers or changes.fields):
        routing.set_seats(review, changes.approvers)
        if changes.approvers and was_overdue:
            review.require_a_person()  # The new approvers have had no time to object.
        verdict = changes.verdict
        review.rule = verdict.rule or review.rule
        verdict.explain_on(review)
        about = {"approvers": review.approvers, "on_timeout": review.on_timeout, "rule": review.rule}
        about |= {"cause": cause.value} if cause == VoidReason.FACTS_CHANGED else {}
        save(review, "review.tightened", actor=SYSTEM, policy_version=verdict.policy_version, **about)
    if changes.has_moved:
        _redirect(review)
    if review.release_at and (changes.has_moved or changes.approvers):
        review.take_back()
        save(review, "review.reopened", actor=SYSTEM)
    routing.notify_approvers(review, again=not changes.has_moved)


def _redirect(review: Review) -> None:
    subject = subjects.of(review)
    subject.set_destination(review)
    review.start_new_version()
    grants.revoke_all_given_with(review, actor=SYSTEM)
    about = {"version": review.version, "payload_hash": review.payload_hash}
    save(review, "review.redirected", actor=SYSTEM, reason=_where_it_goes(review), **about)
