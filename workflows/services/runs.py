"""Starting a run, and what people can do to one."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from django.db import IntegrityError
from django.db.models import Q
from django.utils import timezone

from accounts import auditors
from accounts.models import Agent, Caller, User
from audit import trail
from audit.actors import Actor
from core import exactjson, schemas, snapshot, stand_ins, tracing
from core.db.transactions import atomic, memo
from core.errors import Conflict, Forbidden, Invalid, NotFound
from core.validation import check_length
from notifications import outbox
from reviews import guards
from reviews.models import Review
from reviews.services import locking, stops
from workflows import access, files, masking, rows
from workflows.engine import due, endings, needs, progress
from workflows.engine.locks import locked_run
from workflows.models import Run, Step, Workflow
from workflows.services.definitions import sub_workflows_of
from workflows.states import RunState, StepState

RESOLUTIONS = ["succeeded", "retry", "failed"]


def start(name: str, *, actor: Caller, input: Any = None, **details: str) -> tuple[Run, bool]:
    """Start a run, and return it with whether it is new. A repeated idempotency key returns the first run."""
    run = draft(_startable(name, actor), actor, input, **details)
    if earlier := _with_same_key(run):
        return earlier, False
    run.callback = outbox.callbacks_of(actor) if run.callback_url else None
    try:
        begin(run, actor=actor.actor)
    except IntegrityError:
        if earlier := _with_same_key(run):
            return earlier, False
        raise
    return run, True


def draft(workflow: Workflow, starter: Caller, input: Any, **details: Any) -> Run:
    assert workflow.current_id
    started_by = {"agent" if isinstance(starter, Agent) else "starter": starter}
    return Run(workflow=workflow, version_id=workflow.current_id, input=input or {}, **started_by, **details)


def begin(run: Run, *, actor: Actor) -> None:
    """Save and start a draft, without a permission check."""
    run.root_id, run.traceparent = run.pk, tracing.current()
    run.requester = User.objects.known_as(run.on_behalf_of)
    run.pinned = sub_workflows_of(run.name, run.cached_version)
    schemas.check_ahead(run.input, run.cached_version.definition.get("input_schema"))
    of_the_request = memo()
    with atomic():
        snapshot.keep_generation(of_the_request)
        if refusal := stops.stopped(run.agent_id):
            raise refusal
        _check_guards(run)
        files.keep_those_in_input(run)
        progress.begin_run(run, actor=actor)


def current(run_id: UUID, *, seen_by: Caller) -> Run:
    """Return the run, after applying any deadline or policy change that the sweep has not reached yet."""
    run = _visible(run_id, seen_by)
    if run.is_open and run.cached_version.has_waits and (overdue := _overdue_waits(run)):
        for step_id in overdue:
            due.move(step_id)
        run = _visible(run_id, seen_by)
    # Skip a run that is running. The caller will read it again soon anyway.
    while run.state in (RunState.WAITING, RunState.BLOCKED) and (stale := _stale_reviews(run)):
        for review in stale:
            locking.update(review.pk)
        run = _visible(run_id, seen_by)
    return run


def _visible(run_id: UUID, caller: Caller) -> Run:
    if isinstance(caller, Agent):
        run = rows.run_started_by.first(caller.pk, run_id)
    else:
        run = Run.objects.visible_to(caller).filter(pk=run_id).first()
    if run is None:
        raise NotFound("There is no such run, or you may not see it.")
    return run


def _overdue_waits(run: Run) -> list[int]:
    overdue = run.steps.filter(index=None, state=StepState.WAITING, due_at__lte=timezone.now())
    return list(overdue.values_list("pk", flat=True))


def _stale_reviews(run: Run) -> list[Review]:
    return [review for review in pending_reviews(run) if locking.is_out_of_date(review)]


def pending_reviews(run: Run) -> list[Review]:
    """The oldest pending reviews of a run and its sub-runs. They are cached on the instance."""
    if "pending_reviews" not in vars(run):
        if run.is_open and run.cached_version.sub_workflows:
            waiting = Step.objects.filter(run__in=Run.objects.under(run), state=StepState.WAITING)
            reviews = list(rows.pending_among(Q(pk__in=waiting.values("review"))))
        else:
            reviews = rows.pending_reviews(str(run.pk)) if run.is_open else []
        vars(run)["pending_reviews"] = reviews
    return vars(run)["pending_reviews"]


def cancel(run_id: UUID, *, actor: Caller, reason: str = "") -> Run:
    check_length("reason", reason)
    with _locked(run_id, actor) as run:
        if run.state == RunState.CANCELLED:
            return run
        if not run.is_open:
            raise Conflict(
                f"This run has ended already: it is {run.state}.", code="run_ended", state=run.state
            )
        reason = masking.without_secrets(reason, run)  # It goes into an event.
        error = f"Cancelled by {actor}." + (f" Reason: {reason}" if reason else "")
        endings.end_run(run, RunState.CANCELLED, error=error, actor=actor.actor, reason=reason)
        progress.advance_with_parents(run)
    return run


def halt(open_run: Run, *, actor: Actor, reason: str) -> None:
    """Cancel without a permission check."""
    with locked_run(open_run.pk, open_run.root_id) as run:
        if run.is_open:
            endings.end_run(run, RunState.CANCELLED, error=reason, actor=actor, reason=reason)
            progress.advance_with_parents(run)


def resume(run_id: UUID, *, actor: Caller) -> Run:
    """Go on from the failed step. What has succeeded is not run again."""
    failed = current(run_id, seen_by=actor)
    if not can_resume(failed, actor):
        raise Forbidden("Only someone who may start this workflow can resume its runs.")
    with atomic():
        _check_guards(failed)
        return _resume(failed, actor)


def _resume(failed: Run, actor: Caller) -> Run:
    with locked_run(failed.pk, failed.root_id) as run:
        if run.state != RunState.FAILED:
            raise Conflict(
                f"Only a failed run can be resumed; this is {run.state}.", code="not_failed", state=run.state
            )
        if run.purged_at:
            raise Conflict("This run's data has been purged or erased, so it cannot go on.", code="purged")
        if run.parent_step_id:
            raise Conflict(
                "This is a sub-run. Resume its outermost run.", code="sub_run", run_id=str(run.root_id)
            )
        _check_nothing_was_withheld(run)
        progress.resume(run, actor=actor.actor)
        progress.advance_with_parents(run)
    return run


def _check_nothing_was_withheld(run: Run) -> None:
    outside_items = Run.objects.under(run).exclude(path__contains="[")  # Such an item just stays failed.
    if step := endings.withheld().filter(run__in=outside_items, index=None).first():
        detail = (
            f'The call of the step "{step.name}" was made, and its result was withheld. It cannot run again.'
        )
        raise Conflict(detail, code="result_withheld")


def can_resume(run: Run, caller: Caller) -> bool:
    return access.startable_by(caller).filter(pk=run.workflow_id).exists()


def settle(
    run_id: UUID,
    name: str,
    resolution: str,
    *,
    actor: User,
    index: int | None = None,
    result: Any = None,
    reason: str = "",
) -> Run:
    """Resolve a step whose outcome is unknown: it succeeded, it failed, or it should run again."""
    check_length("reason", reason)
    with _locked(run_id, actor) as run:
        if not access.may_settle(actor, run):
            raise Forbidden("Only an administrator or the workflow's owner can settle a step.")
        step = _to_settle(run, name, index)
        if step.state != StepState.UNKNOWN:
            raise Conflict(f"The step's outcome is not unknown: it is {step.state}.", code="not_unknown")
        if resolution == "retry" and not run.is_open:
            raise Conflict(
                f"This run is {run.state}, so nothing in it can run.", code="run_ended", state=run.state
            )
        if resolution == "succeeded":
            needs.check(step, result)
        reason = masking.without_secrets(reason, run)
        which = {"step": name, "index": step.index}
        trail.record("step.settled", run, actor=actor.actor, **which, resolution=resolution, reason=reason)
        if resolution == "succeeded":
            endings.end_step(step, StepState.SUCCEEDED, output=result, actor=actor.actor)
        elif resolution == "failed":
            endings.end_step(
                step, StepState.FAILED, error=f"{actor} marked it failed. {reason}".strip(), actor=actor.actor
            )
        else:
            step.error = f"{actor} chose to run it again."
            endings.set_state(step, StepState.FAILED)
            endings.close_review(step, actor.actor)
            progress.reopen(step)
        progress.advance_with_parents(run)
    return run


def step_named(run: Run, name: str) -> Step:
    if step := run.current_steps.get(name):
        return step
    raise NotFound(f'This run has no step "{name}".')


def _to_settle(run: Run, name: str, index: int | None) -> Step:
    step = step_named(run, name)
    if index is not None:
        item = step.items.filter(index=index).first()
        if item is None:
            raise NotFound(f'The step "{name}" has no item {index}.')
        return step.adopt(item)
    if not step.tally.of(StepState.UNKNOWN):
        return step
    # While others are open, a repeated request could meet another item that has turned unknown since.
    if step.tally.size - step.tally.ended > 1:
        raise Invalid.at("index", "Say which of the step's items this is about.")
    return step.adopt(step.items.get(state=StepState.UNKNOWN))


@contextmanager
def _locked(run_id: UUID, caller: Caller) -> Iterator[Run]:
    if auditors.is_auditor(caller):
        raise auditors.refusal()
    with locked_run(run_id, current(run_id, seen_by=caller).root_id) as run:
        yield run


def _check_guards(run: Run) -> None:
    """Call this before locking the run, because a guard's lock must be taken first."""
    starter = guards.over(run.agent, lock=True)
    starter.check_running()
    starter.check_workflow(run.name)
    starter.check_callback(run.callback_url)
    guards.over(run.cached_version, lock=True).check_running()


def _startable(name: str, caller: Caller) -> Workflow:
    if workflow := access.startable(name, caller):
        return workflow
    if Workflow.objects.filter(name=name).exists():
        raise Forbidden(f'You may not start the workflow "{name}".', code="may_not_start")
    raise NotFound(f'There is no workflow "{name}".')


def _with_same_key(run: Run) -> Run | None:
    if not run.idempotency_key:
        return None
    same_caller = run.workflow.runs.filter(agent=run.agent, starter=run.starter)
    keys = [run.idempotency_key, stand_ins.of(run.idempotency_key)]
    earlier = same_caller.filter(idempotency_key__in=keys).first()
    if earlier and earlier.purged_at:
        detail = "This idempotency key was used for a run whose input has since been purged or erased."
        raise Conflict(detail, code="purged", run_id=str(earlier.pk))
    if earlier and not exactjson.same(earlier.input, run.input):
        detail = "This idempotency key was used with a different input. Use a new key for each run."
        raise Conflict(detail, code="idempotency_key_reused", run_id=str(earlier.pk))
    if earlier and not User.objects.name_one_person(earlier.on_behalf_of, run.on_behalf_of):
        detail = "This idempotency key was used on behalf of someone else. Use a new key for each run."
        raise Conflict(detail, code="idempotency_key_reused", run_id=str(earlier.pk))
    return earlier
