"""Opening a review."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import IntegrityError
from django.db.models import QuerySet

from accounts.models import Agent, Caller, User, handle
from audit.actors import Actor
from core import lookups, snapshot, stand_ins, tracing
from core.db.prepared import Prepared
from core.db.transactions import atomic, memo
from core.errors import Conflict, TooMany
from notifications import outbox
from reviews import facts, files, guards, routing, subjects, summaries
from reviews.models import Execution, OnTimeout, Review, State
from reviews.policy.judge import Verdict, judging_digest, result_route
from reviews.policy.rules import Effect
from reviews.services import claims, grants, locking, stops
from reviews.services.changes import record_event, save
from tools.registry import tool_named


@lookups.retrying
def propose(
    *, actor: Agent, claim_id: str | None = None, attachments: Sequence[UUID] = (), **proposal: Any
) -> tuple[Review, bool]:
    """Open an agent's review, and return it with whether it is new.

    A repeated idempotency key returns the first review.
    """
    review = Review(agent=actor, agent_name=actor.name, proposer=f"agent {actor.pk}", **proposal)
    review.traceparent = tracing.current()
    if attachments:
        files.describe(review, attachments, actor)
    if earlier := _with_same_key(review):
        return earlier, False
    _subject_of(review).work_ahead(review)
    of_the_request = memo()
    try:
        with atomic():
            snapshot.keep_generation(of_the_request)
            submit(review, actor, claim_id)
            if attachments:
                files.name(review, attachments, actor)
    except IntegrityError:
        # A concurrent request with the same key was saved first.
        if earlier := _with_same_key(review):
            return earlier, False
        raise
    return review, True


def open_review(
    review: Review,
    verdict: Verdict,
    *,
    actor: Actor,
    owner: User | None = None,
    recused: Iterable[User] = (),
    claim_id: str | None = None,
) -> None:
    """Save a new review in the caller's transaction. Policy decides it, or else it goes to people."""
    _apply_verdict(review, verdict, owner)
    review.requester_handle = handle(review.on_behalf_of)
    if review.traits.is_call:
        review.judged_under = judging_digest(review.tool)
        subjects.of(review).set_destination(review)
    if review.facts is not None:
        _apply_facts(review, verdict)
    review.update_payload_hash()
    decided_by = _decide_by_policy(review, verdict)
    if review.traits.is_call and review.run_by_server:
        review.result_route = result_route(review)
    if claim_id and _can_claim_at_once(review):
        review.claim(claim_id)
    review.save_later()
    record_event(
        review,
        "review.created",
        actor=actor,
        tool=review.tool,
        payload_hash=review.payload_hash,
        on_behalf_of=review.on_behalf_of,
        rule=review.rule,
        policy_version=verdict.policy_version or None,
        approvers=None if decided_by else verdict.route.approvers,
    )
    if decided_by:
        review.seat_counts = {}
        # A rule's error can quote the payload, which events never hold.
        reason = "" if verdict.error or verdict.passed_over else review.reason
        record_event(review, f"review.{review.state}", actor=decided_by, reason=reason)
        if review.execution == Execution.CLAIMED:
            record_event(review, "review.claimed", actor=actor, payload_hash=review.payload_hash)
        return
    routing.give_seats(review, verdict.route.approvers)
    if recused:
        review.save()
        review.recused.add(*recused)
    if verdict.can_be_granted and review.traits.can_be_granted and (grant := grants.use_for(review)):
        by = Actor("grant", grant.giver.username, str(grant.pk))
        scope = "node" if grant.node_id else "run"
        review.grant = grant
        review.approve(by, reason=f"{by.name} approved the rest of this {scope}.")
        save(review, "review.approved", actor=by, payload_hash=review.payload_hash)
        if claim_id and _can_claim_at_once(review):
            claims.record_claim(review, claim_id, actor=actor)
    else:
        routing.notify_approvers(review)


def submit(review: Review, caller: Caller, claim_id: str | None = None) -> None:
    """Judge and save a proposal, in the caller's transaction. A person proposes only through the gateway."""
    if refusal := stops.stopped(review.agent_id):
        raise refusal
    guard = guards.over(review.agent, lock=True)
    guard.check_running()
    guard.check_callback(review.callback_url)
    review.callback = outbox.callbacks_of(caller) if review.callback_url else None
    review.requester = User.objects.known_as(review.on_behalf_of)
    subject = _subject_of(review)
    verdict = subject.prepare(review, guard)
    owner = review.owner if verdict.route.bar_owner else None
    open_review(review, verdict, actor=caller.actor, owner=owner, claim_id=claim_id)
    if review.state == State.APPROVED:
        subject.handle_ending(review, caller.actor)
    elif review.is_pending:
        _check_pending_limit(review)


def _subject_of(review: Review) -> subjects.AgentSubject:
    subject = subjects.of(review)
    assert isinstance(subject, subjects.AgentSubject)
    return subject


def _apply_verdict(review: Review, verdict: Verdict, owner: User | None) -> None:
    route = verdict.route
    review.rule = verdict.rule
    verdict.explain_on(review)
    review.allow_rule, review.allow_self_approval = verdict.allow_rule, verdict.allows_self_approval
    review.earlier, review.barred, review.hold_run = verdict.earlier, owner, route.hold_run
    review.starter_may_approve = bool(route.requester_may_approve and review.starter_id) or None
    review.on_timeout, review.escalate_to = route.on_timeout, route.escalate_to
    timeout = route.timeout
    if review.timeout_seconds and timedelta(seconds=review.timeout_seconds) <= timeout:
        # An agent's own deadline always expires. Otherwise a short one would get it an approval by timeout.
        timeout, review.on_timeout = timedelta(seconds=review.timeout_seconds), OnTimeout.EXPIRE
    review.due_at = review.expires_at = review.created_at + timeout
    review.remind_every, review.undo, review.urgent = route.remind_every, route.undo, route.urgent
    review.admin_only = review.admin_only if route.decide_in_chat else True
    review.plan_reminder(review.created_at)


def _apply_facts(review: Review, verdict: Verdict) -> None:
    tool = tool_named(review.tool)
    review.private_summary = summaries.with_facts(review, tool)
    if review.fact_errors:
        review.require_a_person()  # A step's own gate may have `on_timeout: approve`.
    if verdict.effect == Effect.REVIEW:
        facts.recall_changes(review, tool)


def _decide_by_policy(review: Review, verdict: Verdict) -> Actor | None:
    if verdict.effect == Effect.REVIEW:
        return None
    if verdict.is_remembered and verdict.earlier:
        actor = Actor("memory", verdict.earlier.decided_by, str(verdict.earlier.pk))
        review.reject(actor, reason=verdict.earlier.reason)
        return actor
    actor = Actor("rule", verdict.rule)
    if verdict.effect == Effect.ALLOW:
        review.approve(actor)
    else:
        review.reject(actor, reason=verdict.why)
    return actor


def _can_claim_at_once(review: Review) -> bool:
    is_free = review.state == State.APPROVED and review.execution == Execution.UNCLAIMED
    return is_free and not review.run_by_server and not stops.blocks_run(review.proposer, review.run_id)


def _with_same_key(review: Review) -> Review | None:
    if not review.idempotency_key:
        return None
    earlier = _with_key.first(review.agent_id, review.idempotency_key, stand_ins.of(review.idempotency_key))
    if earlier is None:
        return None
    if earlier.purged_at:
        detail = "This idempotency key was used for a call whose arguments have since been purged or erased."
        raise Conflict(detail, code="purged", review_id=str(earlier.pk))
    same_call = _subject_of(review).is_repeat(review, earlier)
    if not same_call or not User.objects.name_one_person(earlier.on_behalf_of, review.on_behalf_of):
        how = "on behalf of someone else" if same_call else "for a different call"
        raise Conflict(
            f"This idempotency key was used {how}. Use a new key for each call.",
            code="idempotency_key_reused",
            review_id=str(earlier.pk),
        )
    return locking.up_to_date(earlier)


def _check_pending_limit(review: Review) -> None:
    limit = settings.SECONDKEY_MAX_PENDING_REVIEWS
    own = {"agent": review.agent_id} if review.agent_id else {"proposer": review.proposer}
    if Review.objects.filter(state=State.PENDING, **own).count() > limit:
        detail = f"This agent is at its limit of {limit:,} pending reviews (SECONDKEY_MAX_PENDING_REVIEWS)."
        raise TooMany(detail, code="too_many_pending")


@Prepared
def _with_key(agent_id: int, key: str, erased_key: str) -> QuerySet[Review]:
    # The exclusion repeats the partial index's condition, so that a prepared plan can use the index.
    return Review.objects.filter(agent=agent_id, idempotency_key__in=[key, erased_key]).exclude(
        idempotency_key=""
    )
