"""How steps and runs end. The caller holds the outermost run's lock, and carries on afterwards."""

from typing import Any

from django.utils import timezone

from audit import trail
from audit.actors import SYSTEM, Actor
from core import exactjson, wakeups
from notifications import outbox
from reviews import rows as review_rows
from reviews.models import Execution
from reviews.services import claims, decisions
from workflows import access
from workflows.language.graph import Exit
from workflows.models import Run, Step
from workflows.states import RunState, StepState

MAX_ERROR_CHARS = 2000
HANDLED_BY: dict[str, Exit] = {
    StepState.REJECTED: Exit.REJECT,
    StepState.EXPIRED: Exit.TIMEOUT,
    StepState.FAILED: Exit.ERROR,
}


def end_step(
    step: Step,
    state: str,
    *,
    output: Any = None,
    error: str = "",
    exit: str = Exit.NEXT,
    actor: Actor = SYSTEM,
) -> None:
    """Anything but success takes the step's branch for that case, or ends the run in the same state."""
    run = step.run
    if state != StepState.SUCCEEDED:
        handler = HANDLED_BY.get(state)
        exit = handler if handler and run.graph.handles(step.name, handler) else ""
    step.exit = exit
    step.output = {"error": readable(error)} if exit == Exit.ERROR else output
    close(step, state, error, actor)
    if not exit and run.is_open:
        end_run(run, state, error=f'Step "{step.name}": {step.error}', actor=actor)


def close(step: Step, state: str, error: str, actor: Actor) -> None:
    step.state, step.error, step.due_at, step.finished_at = state, readable(error), None, timezone.now()
    step.save()
    digest = None if step.output is None else exactjson.digest(step.output, salt=str(step.run_id))
    trail.record(
        f"step.{state}", step.run, actor=actor, step=step.name, round=step.round, output_digest=digest
    )
    close_gate(step, actor)


def close_gate(step: Step, actor: Actor) -> None:
    """Leave the step's review with nothing open: withdrawn if unused, and otherwise with its outcome."""
    if step.review_id is None:
        return
    review = review_rows.for_update.one(step.review_id)
    decisions.withdraw(review, actor=actor, reason=step.error)
    outcomes = {StepState.SUCCEEDED: Execution.SUCCEEDED, StepState.UNKNOWN: Execution.UNKNOWN}
    status = outcomes.get(StepState(step.state), Execution.FAILED)
    if review.execution in claims.OPEN and review.execution != status:
        review.settled_by = actor.name if review.execution == Execution.UNKNOWN else ""
        result = step.output if status == Execution.SUCCEEDED else {"error": step.error}
        claims.finish(review, status, result, actor=actor)


def end_run(run: Run, state: str, *, error: str = "", actor: Actor = SYSTEM, reason: str = "") -> None:
    """Cancel what is open and start nothing more. A call in flight still has its outcome recorded."""
    run.move_to(state)
    run.error = readable(error)
    if state != RunState.COMPLETED:
        unfinished = [StepState.QUEUED, StepState.WAITING, StepState.RUNNING, StepState.BLOCKED]
        for step in run.steps.filter(superseded=False, state__in=unfinished):
            if step.child or step.state != StepState.RUNNING:
                cancel_step(step, f"The run ended as {state}.", actor)
    if state not in (RunState.COMPLETED, RunState.FAILED):
        run.steps.filter(superseded=False, state=StepState.PENDING).update(state=StepState.SKIPPED)
    save(run)
    trail.record(f"run.{state}", run, actor=actor, reason=reason)
    outbox.publish(f"run.{state}", run, callback=(run.callback_id, run.callback_url))
    if state in HANDLED_BY and run.parent_step_id is None:
        outbox.notify(f"run.{state}", run, access.interested_in(run))


def cancel_step(step: Step, reason: str, actor: Actor) -> None:
    if (child := step.child) and child.is_open:
        end_run(child, RunState.CANCELLED, error="Its outer run ended.", actor=actor)
    close(step, StepState.CANCELLED, reason, actor)


def mark_unknown(step: Step, error: str) -> None:
    close(step, StepState.UNKNOWN, error, SYSTEM)
    outbox.notify("step.unknown", step, [*access.settlers_of(step.run), *access.interested_in(step.run)])


def save(run: Run) -> None:
    run.revision += 1
    run.updated_at = timezone.now()
    run.save()
    # Most waiters sleep through its progress. The others see it within a second, by the poll of revisions.
    if run.state != RunState.RUNNING:
        wakeups.announce(run.pk)


def readable(error: str) -> str:
    text = exactjson.storable(error)
    return text if len(text) <= MAX_ERROR_CHARS else text[:MAX_ERROR_CHARS] + "…"
