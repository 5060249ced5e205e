"""How steps and runs end. The caller holds the outermost run's lock, and advances the run afterwards."""

from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from audit import trail
from audit.actors import SYSTEM, Actor
from calls import attempts
from core import exactjson, wakeups
from core.display import as_error
from notifications import outbox
from reviews.models import Execution
from reviews.services import claims, decisions, results
from workflows import access
from workflows.engine import locks, places
from workflows.language.graph import Exit
from workflows.models import Run, Step
from workflows.states import Place, RunState, StepState
from workflows.steps import acting_type
from workflows.values import output_of_step

UNFINISHED = [StepState.QUEUED, StepState.WAITING, StepState.RUNNING, StepState.BLOCKED]
CANCELLED_AT_ONCE = 100  # Items that wait, in one transaction.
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
    if step.is_item:
        _end_item(step, state, output, error, actor)
        return
    if state != StepState.SUCCEEDED:
        handler = HANDLED_BY.get(state)
        exit = handler if handler and run.graph.handles(step.name, handler) else ""
    step.exit = exit
    if exit == Exit.ERROR:
        output = {"error": as_error(error)} | (output if step.has_items and output else {})
    step.output = output
    close(step, state, error, actor)
    if not exit and run.is_open:
        end_run(run, state, error=f'Step "{step.name}": {step.error}', actor=actor)


def _end_item(item: Step, state: str, output: Any, error: str, actor: Actor) -> None:
    item.output, step = output, item.parent
    close(item, state, error, actor)
    if state != StepState.SUCCEEDED and item.spec.get("stop_on_failure") and not places.is_stopped(step):
        step.stopped_by = item.index
        step.save_later()


def close(step: Step, state: str, error: str, actor: Actor) -> None:
    drop_call(step)
    step.error, step.finished_at, step.due_at = as_error(error), timezone.now(), None
    set_state(step, state)
    output = output_of_step(step)
    digest = None if output is None else exactjson.digest(output, salt=str(step.run_id))
    which = {"step": step.name, "round": step.round, "index": step.index}
    trail.record(f"step.{state}", step.run, actor=actor, **which, output_digest=digest)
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
        is_in_flight = step.state == StepState.RUNNING and not (step.child or step.has_items)
        if step.state in UNFINISHED and not is_in_flight:
            cancel_step(step, f"The run ended as {state}.", actor)
        elif step.state == StepState.PENDING and state != RunState.FAILED:
            set_state(step, StepState.SKIPPED)
    if state != RunState.COMPLETED and run.parent_step_id is None and is_over_for_good(run):
        # A worker withholds their held results. A list can have too many for one transaction.
        running = Step.objects.filter(run__in=Run.objects.under(run), state=StepState.RUNNING)
        running.filter(review__result_route__isnull=False).update(due_at=timezone.now())
    save(run)
    trail.record(f"run.{state}", run, actor=actor, reason=reason)
    outbox.publish(f"run.{state}", run, callback=(run.callback_id, run.callback_url))
    if state in HANDLED_BY and run.parent_step_id is None:
        outbox.notify(f"run.{state}", run, access.interested_in(run))


def is_over_for_good(run: Run) -> bool:
    """Whether its outermost run has ended, and cannot be resumed."""
    return not run.outermost.is_open and run.outermost.state != RunState.FAILED


def cancel_step(step: Step, reason: str, actor: Actor) -> None:
    if (child := step.child) and child.is_open:
        end_run(child, RunState.CANCELLED, error="Its outer run ended.", actor=actor)
    if may_have_run(step):
        mark_unknown(step, f"An earlier attempt may have run, and no more will be made. {reason}")
    else:
        close(step, StepState.CANCELLED, reason, actor)
    if step.has_items:
        cancel_items(step, reason, actor)


def cancel_items(step: Step, reason: str, actor: Actor) -> None:
    """For a step that is stopped. A call in flight still has its outcome recorded.

    Of many that wait, the rest are cancelled in later transactions. They get no place, so they cannot run.
    """
    states = [each for each in UNFINISHED if each != StepState.RUNNING or step.type.sub_workflow(step.spec)]
    if step.tally.of(StepState.PENDING):
        unstarted = step.items.filter(state=StepState.PENDING, review=None).exclude(
            index__in=step.loaded_items
        )
        count = unstarted.update(
            state=StepState.CANCELLED, error=reason, place=None, finished_at=timezone.now()
        )
        places.recount(step, StepState.PENDING, StepState.CANCELLED, count)
        places.recount(step, Place.WANTED, None, count)
        states.append(StepState.PENDING)
    if step.tally.of(*states):
        unfinished = step.items.filter(state__in=states)
        others = unfinished.exclude(place=Place.TAKEN)[:CANCELLED_AT_ONCE]
        for item in map(step.adopt, [*unfinished.filter(place=Place.TAKEN), *others]):
            cancel_step(item, reason, actor)
    step.due_at = timezone.now() if step.tally.of(*states) else None
    step.save_later()


def failure_must_be_certain(step: Step) -> bool:
    """Whether this step may be marked failed only when the call certainly had no effect.

    That holds for a step with a review, where "failed" promises that nothing happened, unless the call only
    reads.
    """
    return step.review_id is not None and not acting_type(step.spec).only_reads(step.spec)


def may_have_run(step: Step) -> bool:
    """Whether an approved call is waiting for a retry after an attempt with an unclear outcome."""
    return bool(step.queued_call and step.queued_call.maybe_ran) and failure_must_be_certain(step)


def state_while_unresolved(runs: QuerySet[Run]) -> StepState | None:
    """For a step whose sub-runs have ended: its state while they have a call that is running or unknown."""
    unresolved = Step.objects.filter(run__in=runs, state__in=[StepState.RUNNING, StepState.UNKNOWN])
    if not (states := set(unresolved.values_list("state", flat=True))):
        return None
    return StepState.BLOCKED if StepState.UNKNOWN in states else StepState.RUNNING


def withheld() -> QuerySet[Step]:
    """The steps that failed, with no handler, because a result was withheld. Their calls have been made."""
    failed = Step.objects.filter(superseded=False, state=StepState.FAILED, exit="")
    return failed.filter(review__result_route__isnull=False, output=results.WITHHELD)


def mark_unknown(step: Step, error: str) -> None:
    close(step, StepState.UNKNOWN, error, SYSTEM)
    outbox.notify("step.unknown", step, [*access.settlers_of(step.run), *access.interested_in(step.run)])


def set_state(step: Step, state: str) -> None:
    if step.is_item:
        places.note_state(step, state)
    step.state = state
    step.save_later()


def save(run: Run) -> None:
    run.revision += 1
    run.updated_at = timezone.now()
    run.save_later()
    # Most long polls wait for the run to stop. The others notice progress within a second, by polling.
    if run.state != RunState.RUNNING:
        wakeups.announce(run.pk)
