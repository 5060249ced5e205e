"""Making the calls of agent, tool and http steps. The lock is held before and after a call, never during."""

from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from typing import Any, NamedTuple
from uuid import UUID, uuid5

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from audit.actors import SYSTEM
from core import exactjson, jobs, sweep
from core.errors import Invalid
from core.outbound import CallError, Unclear
from core.prepared import Prepared
from reviews import guards
from reviews.models import Execution
from reviews.services import claims, deadlines, stops
from tools import leases
from tools.runners.base import Call
from workflows import rows
from workflows.engine import endings, progress
from workflows.engine.locks import locked_step
from workflows.models import Attempt, Step
from workflows.states import RunState, StepState
from workflows.steps.acting import DEFAULT_TIMEOUT

LONGEST_BACKOFF = 3600

Address = tuple[int, UUID, UUID]  # A step, its run, and the outermost run.


class Lease(NamedTuple):
    address: Address
    attempt: int
    call: Callable[[], Any]
    timeout: float


def run_next() -> bool:
    due = _next_in_line(timezone.now())
    for address in due:
        if lease := leases.take(
            partial(_lease, address), Step.objects.filter(pk=address[0], state=StepState.QUEUED)
        ):
            if address != due[-1]:
                job.wake_another()
            result = leases.hold(lease.call, timeout=lease.timeout, renew=partial(_renew, lease))
            leases.record(partial(_report, lease, result))
            break
    return bool(due)


def _due(state: str, now: datetime) -> QuerySet[Step, Address]:
    due = Step.objects.filter(state=state, due_at__lte=now)
    return due.order_by("due_at").values_list("pk", "run_id", "run__root_id")


@Prepared
def _next_in_line(now: datetime) -> QuerySet[Step, Address]:
    return _due(StepState.QUEUED, now)[: settings.SECONDKEY_STEP_THREADS]


def _is_due(step: Step, state: str) -> bool:
    return step.state == state and step.due_at is not None and step.due_at <= timezone.now()


def _lease(address: Address) -> Lease | None:
    with locked_step(*address) as step:
        if not _is_due(step, StepState.QUEUED):
            return None
        review = deadlines.apply(step.review_id) if step.review_id else None
        if review and review.execution == Execution.VOID:
            return None  # That has ended the step.
        if _is_refused(step) or _is_held(step):
            return None
        try:
            target = progress.acting(step).target(step.spec, step.input, trusted=step.run.loaded.trusted)
        except Invalid as error:
            endings.end_step(step, StepState.FAILED, error=error.detail)
            progress.carry_on(step.run)
            return None
        if review and review.execution == Execution.UNCLAIMED:
            claims.take(review, None, actor=SYSTEM)
        step.state, step.due_at, step.error = StepState.RUNNING, leases.expiry(), ""
        step.attempt += 1
        step.attempts_left -= 1
        step.save()
        idempotent = step.spec.get("idempotent", target.idempotent)
        if step.run.loaded.is_installed:
            idempotent &= target.idempotent  # A submitter's word must not get a local tool called twice.
        Attempt.objects.create(step=step, number=step.attempt, idempotent=idempotent)
        endings.save(step.run)
    key = uuid5(step.run_id, f"{step.name} {step.round} {exactjson.digest(step.input)}")
    timeout = float(step.spec.get("timeout_seconds", DEFAULT_TIMEOUT))
    return Lease(address, step.attempt, partial(target.call, Call(step.input, str(key), timeout)), timeout)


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
        step.error, step.due_at = refusal.detail, timezone.now() + leases.LOOK_AGAIN
        step.save()
        if is_news:
            endings.save(run)
    return bool(refusal)


def _renew(lease: Lease) -> None:
    held = Step.objects.filter(pk=lease.address[0], state=StepState.RUNNING, attempt=lease.attempt)
    leases.renew(held)


def _report(lease: Lease, result: Any) -> None:
    with locked_step(*lease.address) as step:
        # A worker that lost its lease cannot write: someone may have settled or retried the step.
        if step.state == StepState.RUNNING and step.attempt == lease.attempt:
            _conclude(step, result)


def _recover(address: Address) -> None:
    with locked_step(*address) as step:
        if _is_due(step, StepState.RUNNING):
            _conclude(step, Unclear(leases.WORKER_STOPPED))


def _conclude(step: Step, result: Any) -> None:
    attempt = rows.attempt.one(step.pk, step.attempt)
    attempt.finished_at = timezone.now()
    attempt.error = endings.readable(str(result)) if isinstance(result, CallError) else ""
    attempt.save()
    is_safe_to_repeat = leases.is_safe_to_repeat(result, idempotent=attempt.idempotent)
    if not isinstance(result, CallError):
        endings.end_step(step, StepState.SUCCEEDED, output=result)
    elif is_safe_to_repeat and step.attempts_left and step.run.is_open:
        _retry_later(step, attempt.error)
    elif isinstance(result, Unclear) and not is_safe_to_repeat:
        endings.mark_unknown(step, attempt.error)
    else:
        endings.end_step(step, StepState.FAILED, error=attempt.error)
    progress.carry_on(step.run)


def _retry_later(step: Step, error: str) -> None:
    first = float(step.spec.get("retry", {}).get("backoff_seconds", 1))
    failures = progress.acting(step).max_attempts(step.spec) - step.attempts_left
    pause = min(first * 2 ** (failures - 1), max(first, LONGEST_BACKOFF))
    step.state, step.error, step.due_at = StepState.QUEUED, error, timezone.now() + timedelta(seconds=pause)
    step.save()


job = jobs.Job(progress.STEP_JOB, run_next, threads=settings.SECONDKEY_STEP_THREADS)


@sweep.register
def _look_for_due_steps() -> None:
    sweep.each(list(_due(StepState.RUNNING, timezone.now())), _recover)
    if _next_in_line(timezone.now()):
        job.hint()
