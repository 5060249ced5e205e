"""How steps and runs end. The caller holds the outermost run's lock, and advances the run afterwards."""

from typing import Any

from django.utils import timezone

from audit import trail
from audit.actors import SYSTEM, Actor
from calls import attempts
from core import exactjson, wakeups
from core.display import as_error
from notifications import outbox
from reviews.models import Execution
from reviews.services import claims, decisions
from workflows import access
from workflows.engine import locks
from workflows.engine.values import output_of_step
from workflows.language.graph import Exit
from workflows.models import Run, Step
from workflows.states import RunState, StepState
from workflows.steps import acting_type

UNFINISHED = [StepState.QUEUED, StepState.WAITING, StepState.RUNNING, StepState.BLOCKED]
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
    """End a step.

    If it did not succeed, take its branch for that case, or else end the run in the same state.
    """
    run = step.run
    if state != StepState.SUCCEEDED:
        handler = HANDLED_BY.get(state)
        exit = handler if handler and run.graph.handles(step.name, handler) else ""
    step.exit = exit
    step.output = {"error": as_error(error)} if exit == Exit.ERROR else output
    close(step, state, error, actor)
    if not exit and run.is_open:
        end_run(run, state, error=f'Step "{step.name}": {step.error}', actor=actor)


def close(step: Step, state: str, error: str, actor: Actor) -> None:
    drop_call(step)
    step.state, step.error, step.finished_at = state, as_error(error), timezone.now()
    step.save_later()
    output = output_of_step(step)
    digest = None if output is None else exactjson.digest(output, salt=str(step.run_id))
    trail.record(
        f"step.{state}", step.run, actor=actor, step=step.name, round=step.round, output_digest=digest
    )
    close_review(step, actor)


def drop_call(step: Step) -> None:
    if step.queued_call:
        attempts.drop(step.queued_call)
    step.queued_call = None


def close_review(step: Step, actor: Actor) -> None:
    """Cancel the step's review if it was never claimed, and otherwise record its outcome."""
    review = locks.review_of(step)
    if review is None:
        return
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
    run.error = as_error(error)
    for step in run.current_steps.values():
        is_in_flight = step.state == StepState.RUNNING and not step.child
        if step.state in UNFINISHED and not is_in_flight:
            cancel_step(step, f"The run ended as {state}.", actor)
        elif step.state == StepState.PENDING and state != RunState.FAILED:
            set_state(step, StepState.SKIPPED)
    save(run)
    trail.record(f"run.{state}", run, actor=actor, reason=reason)
    outbox.publish(f"run.{state}", run, callback=(run.callback_id, run.callback_url))
    if state in HANDLED_BY and run.parent_step_id is None:
        outbox.notify(f"run.{state}", run, access.interested_in(run))


def cancel_step(step: Step, reason: str, actor: Actor) -> None:
    if (child := step.child) and child.is_open:
        end_run(child, RunState.CANCELLED, error="Its outer run ended.", actor=actor)
    if may_have_run(step):
        mark_unknown(step, f"An earlier attempt may have run, and no more will be made. {reason}")
    else:
        close(step, StepState.CANCELLED, reason, actor)


def failure_must_be_certain(step: Step) -> bool:
    """Whether this step may be marked failed only when the call certainly had no effect.

    That holds for a step with a review, where "failed" promises that nothing happened, unless the call only
    reads.
    """
    return step.review_id is not None and not acting_type(step.spec).only_reads(step.spec)


def may_have_run(step: Step) -> bool:
    """Whether an approved call is waiting for a retry after an attempt with an unclear outcome."""
    return bool(step.queued_call and step.queued_call.maybe_ran) and failure_must_be_certain(step)


def mark_unknown(step: Step, error: str) -> None:
    close(step, StepState.UNKNOWN, error, SYSTEM)
    outbox.notify("step.unknown", step, [*access.settlers_of(step.run), *access.interested_in(step.run)])


def set_state(step: Step, state: str) -> None:
    step.state = state
    step.save_later()


def save(run: Run) -> None:
    run.revision += 1
    run.updated_at = timezone.now()
    run.save_later()
    # Most long polls wait for the run to stop. The others notice progress within a second, by polling.
    if run.state != RunState.RUNNING:
        wakeups.announce(run.pk)
