"""Schedules: setting one, pausing it, and starting its runs.

A time's run and the schedule's next time are written in one transaction, under the schedule's lock. So each
time starts one run, however many beats and workers there are.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from django.utils import timezone

from accounts.models import User
from audit import trail
from audit.actors import Actor
from core import schemas, sweep
from core.db.transactions import atomic
from core.errors import Conflict, Forbidden, Invalid, NotFound, Problem
from notifications import outbox
from workflows import access, cron
from workflows.models import Run, Schedule, Workflow
from workflows.services import runs


@atomic()
def save(workflow: Workflow, wanted: dict[str, Any] | None, *, actor: Actor) -> bool:
    """Set or remove a workflow's schedule, and return whether that changed it. A paused one stays paused."""
    schedule = Schedule.objects.select_for_update().filter(workflow=workflow).first()
    if wanted is None:
        if schedule:
            trail.record("schedule.removed", schedule, actor=actor, workflow=workflow.name)
            schedule.delete()
        return schedule is not None
    _check(workflow, wanted)
    schedule = schedule or Schedule(workflow=workflow)
    has_new_times = (schedule.cron, schedule.timezone) != (wanted["cron"], wanted["timezone"])
    for name, value in wanted.items():
        setattr(schedule, name, value)
    if has_new_times and not schedule.paused_by:
        schedule.next_run_at = _next_time(schedule)
    return trail.save(schedule, actor=actor) is not None


def pause(workflow: Workflow, *, actor: User) -> None:
    with _locked(workflow, actor) as schedule:
        if not schedule.paused_by:
            schedule.paused_by, schedule.next_run_at = actor.username, None
            schedule.save()
            trail.record("schedule.paused", schedule, actor=actor.actor, workflow=workflow.name)


def unpause(workflow: Workflow, *, actor: User) -> None:
    """The times that passed during the pause do not run."""
    with _locked(workflow, actor) as schedule:
        if schedule.paused_by:
            schedule.paused_by, schedule.next_run_at = "", _next_time(schedule)
            schedule.save()
            trail.record("schedule.unpaused", schedule, actor=actor.actor, workflow=workflow.name)


def run_now(workflow: Workflow, *, actor: User, idempotency_key: str) -> Run:
    """Start a run as the schedule would, also while it is paused. Whoever asks is the run's requester."""
    with _locked(workflow, actor) as schedule:
        if earlier := workflow.runs.filter(idempotency_key=idempotency_key, requester=actor).first():
            return earlier  # A double click.
        details = {"on_behalf_of": actor.username, "idempotency_key": idempotency_key}
        run = _start(schedule, timezone.now(), actor.actor, **details)
        schedule.save()
        return run


@atomic()
def skip_missed_times() -> None:
    """After a restore. The times since the backup may have had their runs."""
    for schedule in Schedule.objects.select_for_update().filter(next_run_at__lte=timezone.now()):
        schedule.next_run_at = _next_time(schedule)
        schedule.save()


def obstacle(workflow: Workflow) -> str:
    """Why its schedule can start no run, or ""."""
    owner = workflow.owner
    if owner is None:
        return "The workflow has no owner, in whose name its runs would start."
    if not owner.is_active or owner.is_auditor:
        return f"The workflow's owner, {owner}, is {'an auditor' if owner.is_active else 'inactive'}."
    return ""


def _check(workflow: Workflow, wanted: dict[str, Any]) -> None:
    assert workflow.current
    cron.check(wanted["cron"], wanted["timezone"])
    if workflow.owner is None:
        raise Invalid("A schedule starts runs in the name of the workflow's owner. Give the workflow one.")
    if faults := schemas.faults(wanted["input"], workflow.current.definition.get("input_schema", True)):
        raise Invalid.listing([fault.under("input") for fault in faults])


def _next_time(schedule: Schedule, after: datetime | None = None) -> datetime | None:
    return cron.next_after(schedule.cron, schedule.timezone, after or timezone.now())


@contextmanager
def _locked(workflow: Workflow, person: User) -> Iterator[Schedule]:
    if not access.editable_by(person).contains(workflow):
        raise Forbidden("Only the workflow's owner, its editors and administrators can do that.")
    with atomic():
        schedule = Schedule.objects.select_for_update().filter(workflow=workflow).first()
        if schedule is None:
            raise NotFound("This workflow has no schedule.")
        yield schedule


def _start(schedule: Schedule, time: datetime, actor: Actor, **details: str) -> Run:
    workflow = schedule.workflow
    if why := obstacle(workflow):
        raise Conflict(why, code="no_owner")
    # Any of them, since an earlier one may have been resumed.
    open_runs = workflow.runs.filter(finished_at=None, parent_step=None, scheduled_for__isnull=False)
    if schedule.overlap == Schedule.Overlap.SKIP and open_runs.exists():
        raise Conflict("Its last run is still open.", code="still_open")
    assert workflow.owner
    run = runs.draft(workflow, workflow.owner, schedule.input, scheduled_for=time, **details)
    runs.begin(run, actor=actor)
    schedule.last_run, schedule.skipped_at, schedule.skipped_because = run, None, ""
    return run


@atomic()
def _start_if_due(schedule_id: int) -> None:
    now = timezone.now()
    due = Schedule.objects.filter(pk=schedule_id, next_run_at__lte=now)
    schedule = due.select_for_update(skip_locked=True).first()
    if schedule is None or schedule.next_run_at is None:
        return  # Another worker has it.
    time = cron.latest(schedule.cron, schedule.timezone, first=schedule.next_run_at, now=now)
    actor = Actor("schedule", schedule.workflow.name, str(schedule.pk))
    try:
        _start(schedule, time, actor)
    except Problem as problem:
        if problem.status >= 500:
            raise  # It may pass, so the next sweep tries again.
        _note_skipped(schedule, time, problem, actor)
    schedule.next_run_at = _next_time(schedule, now)
    schedule.save()


def _note_skipped(schedule: Schedule, time: datetime, problem: Problem, actor: Actor) -> None:
    workflow = schedule.workflow
    # These two can quote what a person typed, which nothing could erase from here.
    fixed = {"stopped": "The stop switch was on.", "invalid_input": "Its input no longer fits input_schema."}
    why = fixed.get(problem.code, problem.detail)
    if why != schedule.skipped_because:  # One email, and not one a minute.
        people = User.objects.filter(is_superuser=True) if obstacle(workflow) else [workflow.owner]
        outbox.notify("schedule.skipped", schedule, people)
    schedule.skipped_at, schedule.skipped_because = time, why
    about = {"workflow": workflow.name, "time": time.isoformat()}
    trail.record("schedule.skipped", schedule, actor=actor, **about, reason=why)


@sweep.register
def _start_due_runs() -> None:
    due = Schedule.objects.filter(next_run_at__lte=timezone.now())
    sweep.each(list(due.values_list("pk", flat=True)), _start_if_due)
