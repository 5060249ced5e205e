"""Making the calls of agent, tool and http steps. The lock is held before and after a call, never during."""

from datetime import datetime, timedelta
from functools import partial
from typing import Any
from uuid import UUID, uuid5

from django.db.models import QuerySet
from django.utils import timezone

from audit.actors import SYSTEM
from core import exactjson
from core.db.prepared import Prepared
from core.errors import Invalid
from core.outbound import CallError, Unclear
from reviews import guards
from reviews.models import Execution
from reviews.services import claims, locking, stops
from tools import leases
from tools.runners.base import Call
from workflows.engine import endings, progress
from workflows.engine.locks import locked_step
from workflows.models import Attempt, Step
from workflows.states import RunState, StepState
from workflows.steps.acting import DEFAULT_TIMEOUT, Target

LONGEST_BACKOFF = 3600

Address = tuple[int, UUID, UUID]  # A step, its run, and the outermost run.


class Steps(leases.Line[Address]):
    def waiting(self) -> list[Address]:
        return _queued(timezone.now())

    def lapsed(self) -> list[Address]:
        return _lapsed(timezone.now())

    def lease(self, key: Address) -> leases.Lease | None:
        with locked_step(*key) as step:
            return _begin(step) if _is_due(step, StepState.QUEUED) else None

    def put_off(self, key: Address, until: datetime) -> None:
        Step.objects.filter(pk=key[0], state=StepState.QUEUED).update(due_at=until)

    def recover(self, key: Address, error: Unclear) -> None:
        with locked_step(*key) as step:
            if _is_due(step, StepState.RUNNING):
                _conclude(step, step.attempts.get(number=step.attempt), error)


def _due(state: str, now: datetime) -> QuerySet[Step, Address]:
    due = Step.objects.filter(state=state, due_at__lte=now)
    return due.order_by("due_at").values_list("pk", "run_id", "run__root_id")


@Prepared
def _queued(now: datetime) -> QuerySet[Step, Address]:
    return _due(StepState.QUEUED, now)[:2]


@Prepared
def _lapsed(now: datetime) -> QuerySet[Step, Address]:
    return _due(StepState.RUNNING, now)


def _is_due(step: Step, state: str) -> bool:
    return step.state == state and step.due_at is not None and step.due_at <= timezone.now()


def _begin(step: Step) -> leases.Lease | None:
    run = step.run
    review = locking.update(step.review_id) if step.review_id else None
    if review and review.execution == Execution.VOID:
        return None  # That has ended the step.
    if _is_refused(step) or _is_held(step):
        return None
    try:
        target = progress.acting(step).target(step.spec, step.input, trusted=run.loaded.trusted)
    except Invalid as error:
        endings.end_step(step, StepState.FAILED, error=error.detail)
        progress.carry_on(run)
        return None
    if review and review.execution == Execution.UNCLAIMED:
        claims.take(review, None, actor=SYSTEM)
    step.state, step.due_at, step.error = StepState.RUNNING, leases.expiry(), ""
    step.parked = False
    step.attempt += 1
    step.attempts_left -= 1
    step.save()
    attempt = Attempt.objects.create(step=step, number=step.attempt, idempotent=_is_idempotent(step, target))
    endings.save(run)
    key = uuid5(run.pk, f"{step.name} {step.round} {exactjson.digest(step.input)}")
    maybe_ran = step.attempt > 1 and step.attempts.filter(unclear=True).exists()
    call = Call(step.input, str(key), float(step.spec.get("timeout_seconds", DEFAULT_TIMEOUT)), maybe_ran)
    report = partial(_report, (step.pk, run.pk, run.root_id), attempt)
    return leases.Lease(partial(target.call, call), call.timeout, partial(_renew, attempt), report)


def _is_idempotent(step: Step, target: Target) -> bool:
    """A submitter's word must not get a local tool called twice, nor an editor's an approved one."""
    version = step.run.loaded
    is_bound = version.is_installed or (
        step.review_id and not version.trusted and step.spec["type"] != "http"
    )
    return step.spec.get("idempotent", target.idempotent) and (target.idempotent or not is_bound)


def _is_refused(step: Step) -> bool:
    refusal = guards.over(step.run.loaded).refusal(progress.acting(step).tool(step.spec), step.input)
    if refusal:
        endings.end_run(step.run, RunState.CANCELLED, error=refusal.detail)
        progress.carry_on(step.run)
    return bool(refusal)


def _is_held(step: Step) -> bool:
    run = step.run
    refusal = stops.stopped(run.agent_id, calling=step.spec.get("agent_id", "")) or stops.held(
        run.proposer, str(run.pk)
    )
    if refusal:
        is_news = step.error != refusal.detail
        step.error = refusal.detail
        stops.park(step, refusal)
        if is_news:
            endings.save(run)
    return bool(refusal)


def _renew(attempt: Attempt) -> None:
    held = Step.objects.filter(pk=attempt.step_id, state=StepState.RUNNING, attempt=attempt.number)
    held.update(due_at=leases.expiry())


def _report(address: Address, attempt: Attempt, result: Any) -> None:
    with locked_step(*address) as step:
        # A worker that lost its lease cannot write: someone may have settled or retried the step.
        if step.state == StepState.RUNNING and step.attempt == attempt.number:
            _conclude(step, attempt, result)


def _conclude(step: Step, attempt: Attempt, result: Any) -> None:
    attempt.finished_at, attempt.unclear = timezone.now(), isinstance(result, Unclear)
    attempt.error = endings.readable(str(result)) if isinstance(result, CallError) else ""
    attempt.save(update_fields=["finished_at", "unclear", "error"])
    is_safe_to_repeat = leases.is_safe_to_repeat(result, idempotent=attempt.idempotent)
    if not isinstance(result, CallError):
        endings.end_step(step, StepState.SUCCEEDED, output=result)
    elif is_safe_to_repeat and step.attempts_left and step.run.is_open:
        _retry_later(step, attempt.error)
    elif (attempt.unclear and not is_safe_to_repeat) or _approval_may_have_run(step):
        endings.mark_unknown(step, attempt.error)
    else:
        endings.end_step(step, StepState.FAILED, error=attempt.error)
    progress.carry_on(step.run)


def _approval_may_have_run(step: Step) -> bool:
    """A review's "failed" says that nothing happened, which no later attempt can show of an unclear one."""
    if step.review is None or progress.acting(step).only_reads(step.spec):
        return False
    return step.attempts.filter(unclear=True, started_at__gte=step.review.created_at).exists()


def _retry_later(step: Step, error: str) -> None:
    first = float(step.spec.get("retry", {}).get("backoff_seconds", 1))
    failures = progress.acting(step).max_attempts(step.spec) - step.attempts_left
    pause = min(first * 2 ** (failures - 1), max(first, LONGEST_BACKOFF))
    step.state, step.error, step.due_at = StepState.QUEUED, error, timezone.now() + timedelta(seconds=pause)
    step.save()


line = Steps(progress.STEP_JOB)


@stops.on_lift
def _wake_parked_steps() -> None:
    # One that is locked is being looked at anyway, and waiting for it could deadlock.
    parked = Step.objects.filter(state=StepState.QUEUED, due_at__gt=timezone.now(), parked=True)
    Step.objects.filter(pk__in=parked.select_for_update(skip_locked=True)).update(due_at=timezone.now())
    line.job.hint()
