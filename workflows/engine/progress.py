"""Moving a run forward as far as it can go without a call or a person. The caller holds the lock."""

from typing import Any
from uuid import UUID

from django.utils import timezone

from audit import trail
from audit.actors import SYSTEM, Actor
from calls import executor, owners
from calls.models import Call
from core import jobs, schemas
from core.errors import Invalid
from notifications import outbox
from reviews import guards
from reviews.models import Review, State
from tools import registry
from workflows import rows
from workflows.current import CurrentSteps
from workflows.engine import endings, gates, items, places, planner, waits
from workflows.models import STEP_CALL, Run, Step, load_version
from workflows.states import Place, RunState, StepState
from workflows.steps import acting_type, type_of
from workflows.steps.base import Act, Ask, Delegate, Done, Values, Wait
from workflows.values import input_of_step, output_of, values_of

DUE_STEPS = "secondkey.due_steps"  # The job in `due`.
STARTED_AT_ONCE = 25  # Items in one transaction. A worker starts the rest, so the lock is soon free again.
OPEN = (StepState.RUNNING, StepState.WAITING, StepState.BLOCKED)


def begin_run(run: Run, *, actor: Actor) -> None:
    """Save a new run with its steps, and start the first of them."""
    definition = run.cached_version.definition
    if faults := schemas.faults(run.input, definition.get("input_schema", True)):
        raise Invalid.listing([fault.under("input") for fault in faults], code="invalid_input")
    if definition.get("distinct_approvers") and not run.distinct_in:
        run.distinct_in = str(run.pk)
    run.save_later()
    run.current_steps = CurrentSteps({name: _new_step(run, name) for name in run.graph.specs}, run.read_steps)
    trail.record("run.started", run, actor=actor, workflow=run.name, version=run.cached_version.number)
    outbox.publish("run.started", run)
    advance(run)


def advance_with_parents(run: Run) -> None:
    """Advance this run, and then each run that contains it. Call it after any change."""
    advance(run)
    while step := run.parent_step:
        if step.state in OPEN:
            _follow_sub_run(step, run)
        run = step.run
        advance(run)


def advance(run: Run) -> None:
    steps = run.current_steps
    for name, spec in run.graph.specs.items():
        if "for_each" in spec and steps.held[name].state in OPEN and steps[name].counts is not None:
            _move_items(steps[name])
    while run.is_open and any(moves := planner.plan(run.graph, steps.held)):
        for name in moves.skip:
            endings.set_state(steps[name], StepState.SKIPPED)
        for name in steps:
            if name in moves.start and run.is_open:
                _start(steps[name])
    if run.is_open:
        state = planner.run_state(steps.held)
        if state == RunState.COMPLETED:
            _complete(run)
            return
        if state != run.state and state != RunState.RUNNING:
            outbox.publish(f"run.{state}", run)
        run.move_to(state)
    endings.save(run)


def queue(step: Step) -> None:
    """Hand the step's call to the executor, now or when its item gets a place."""
    run, step_type = step.run, acting_type(step.spec)
    endings.set_state(step, StepState.QUEUED)
    if not places.take_for(step):
        step.queued_call = None
        return
    step.queued_call = call = Call(
        kind=STEP_CALL,
        number=step.attempt + 1,
        target=step_type.target_name(step.spec, input_of_step(step)),
        caller=f"agent {run.agent_id}" if run.agent_id else run.proposer,
        destination=destination_of(step),
    )
    executor.queue(call, owners.kinds[STEP_CALL](step))


def destination_of(step: Step) -> str:
    return registry.destination_of_step(acting_type(step.spec).tool(step.spec), input_of_step(step)).digest


def reopen(step: Step) -> None:
    """Make a step that did not succeed start again. It keeps its input, and so its idempotency key."""
    endings.drop_call(step)
    step.exit, step.error, step.output, step.review, step.finished_at = "", "", None, None, None
    endings.set_state(step, StepState.PENDING)


def resume(run: Run, *, actor: Actor) -> None:
    run.resume()
    again = items.to_reopen_on_resume(run)
    for step in run.current_steps.values():
        if step.name in again:
            step.input = input_of_step(step) if step.has_items else None  # It may rest on the old result.
            reopen(step)
        elif step.state == StepState.SKIPPED:
            endings.set_state(step, StepState.PENDING)  # The planner skips it again if a branch had.
        elif step.state in (StepState.FAILED, StepState.CANCELLED) and not step.exit:
            reopen(step)
    trail.record("run.resumed", run, actor=actor)


def revise(approval: Step, first: str, feedback: str, *, actor: Actor) -> None:
    run, steps = approval.run, approval.run.current_steps
    names = planner.to_redo(run.graph, steps.held, first=first, approval=approval.name)
    for step in [steps[name] for name in steps if name in names]:
        if step.state == StepState.WAITING:
            endings.cancel_step(step, f"Changes were requested, so {first} is running again.", actor)
        step.superseded = True
        step.save_later()
        if step.has_items:
            step.items.update(superseded=True)
        said = feedback if step.name == first else ""
        steps.held[step.name] = _new_step(run, step.name, step.round + 1, said)


def _complete(run: Run) -> None:
    try:
        run.output = output_of(run)
    except Invalid as error:
        endings.end_run(
            run, RunState.FAILED, error=f"Its steps have run, but its output failed. {error.detail}"
        )
    else:
        endings.end_run(run, RunState.COMPLETED)


def _new_step(run: Run, name: str, round: int = 1, feedback: str = "") -> Step:
    (step := Step(run=run, name=name, round=round, feedback=feedback)).save_later()
    return step


def _start(step: Step) -> None:
    spec = step.spec
    step_type = type_of(spec)
    if step.started_at is None:
        step.started_at = timezone.now()
        step.set_loaded(input=None, output=None)  # Both are still empty, so there is no need to query them.
    try:
        if step.has_items:
            _start_items(step)
            return
        values, feedback = values_of(step), _feedback(step)
        match step_type.begin(spec, values):
            case Done(output, exit):
                endings.end_step(step, StepState.SUCCEEDED, output=output, exit=exit)
            case Ask(data):
                step.input = data
                _ask(step, values)
            case Act(input):
                _act(step, input, values)
            case Delegate(workflow, input):
                _delegate(step, workflow, input | ({"feedback": feedback} if feedback else {}))
            case Wait(until):
                waits.begin(step, until)
    except Invalid as error:
        endings.end_step(step, StepState.FAILED, error=error.detail)


def _feedback(step: Step) -> str:
    return (step.parent if step.is_item else step).feedback


def _start_items(step: Step) -> None:
    if step.counts is None:
        items.create(step, values_of(step))
    else:
        items.reopen(step)
    endings.set_state(step, StepState.RUNNING)
    _move_items(step)


def _move_items(step: Step) -> None:
    """Give the free places to the items that want one, and give the step the state of its items."""
    # If a worker is going through the list already, a person's decision need not wait for a batch of it.
    root, most = step.run.outermost, 1 if step.due_at else STARTED_AT_ONCE
    due_at, step.due_at = step.due_at or timezone.now(), None
    while step.tally.of(Place.WANTED) and places.is_free(step):
        if root.items_started >= most:
            step.due_at = due_at
            break
        root.items_started += 1
        item = step.adopt(rows.next_in_line.one(step.run_id, step.name, step.round))
        places.set_place(item, Place.TAKEN)
        if item.state == StepState.PENDING:
            _start(item)
        else:
            _queue_what_waited(item)
    if step.stopped_by is not None:
        endings.cancel_items(step, f"Item {step.stopped_by} did not succeed, which stopped the rest.", SYSTEM)
    if step.due_at:
        jobs.registry[DUE_STEPS].hint()
    if state := step.tally.state:
        endings.set_state(step, state)
    else:
        items.finish(step)


def _queue_what_waited(step: Step) -> None:
    """Queue the calls that waited for an item's place: its own, or those anywhere in its sub-run."""
    if step.has_items:
        below = list(map(step.adopt, step.items.filter(place=Place.TAKEN))) if step.state in OPEN else []
    else:
        below = list(step.child.current_steps.values()) if step.child else []
    for each in below:
        _queue_what_waited(each)
    if step.state == StepState.QUEUED and not step.queued_call:
        step.waited_for_a_place = True
        queue(step)


def _ask(step: Step, values: Values) -> None:
    review = gates.open_gate(step, values)
    if review is None or review.state == State.APPROVED:
        queue(step)
    else:
        hold_for(step, review)


def hold_for(step: Step, review: Review) -> None:
    """For a step whose new review is pending, or was rejected at once."""
    if review.state == State.REJECTED:
        output = gates.result_of(review)
        endings.end_step(
            step, StepState.REJECTED, output=output, error=f"Policy denies this call. {review.reason}"
        )
    else:
        endings.drop_call(step)
        endings.set_state(step, StepState.WAITING)


def _act(step: Step, input: dict[str, Any], values: Values) -> None:
    step_type = acting_type(step.spec)
    if input_of_step(step) is None:
        step.input = step_type.with_feedback(input, feedback) if (feedback := _feedback(step)) else input
    step_type.check_input(step.spec, step.input)
    if gates.needs_facts(step):
        queue(step)  # A worker fetches them, since the run is locked now, and then judges the call.
    else:
        _ask(step, values)


def _delegate(step: Step, workflow: str, input: dict[str, Any]) -> None:
    step.saved_pk()  # The sub-run refers to it.
    run, child = step.run, step.child
    step.input = input
    version = child.cached_version if child else load_version(UUID(run.pinned[workflow]))
    if halt := guards.over(version).halt():
        raise Invalid(halt.detail)
    if child:
        # The outer run was resumed. What the sub-run has done must not be done again.
        if child.state in (RunState.FAILED, RunState.CANCELLED):
            if endings.withheld().filter(run=child, index=None).exists():
                raise Invalid(f"In {child.name}: a call was made, but its result was not released.")
            resume(child, actor=SYSTEM)
            advance(child)
    else:
        inherited = [
            "pinned",
            "root_id",
            "agent_id",
            "starter_id",
            "requester_id",
            "on_behalf_of",
            "distinct_in",
            "traceparent",
            "scheduled_for",
        ]
        child = Run(
            workflow_id=version.workflow_id,
            version_id=version.pk,
            parent_step=step,
            path=f"{run.path}{step}/",
            input=input,
            **{name: getattr(run, name) for name in inherited},
        )
        begin_run(child, actor=Actor("workflow", run.name, str(run.pk)))
    _follow_sub_run(step, child)


def _follow_sub_run(step: Step, child: Run) -> None:
    """Give a workflow step the state of its sub-run."""
    if child.is_open:
        endings.set_state(step, child.state)
    elif child.state == RunState.COMPLETED:
        endings.end_step(step, StepState.SUCCEEDED, output=child.output)
    elif state := _state_before_handler(step, child):
        endings.set_state(step, state)
    else:
        endings.end_step(step, child.state, error=f"In {child.name}: {child.error}")


def _state_before_handler(step: Step, child: Run) -> StepState | None:
    """The step's state while its sub-run has calls that are running or unknown, if it has a handler.

    The handler must wait for them, because a call that it replaces may turn out to have happened.
    """
    handler = endings.HANDLED_BY.get(child.state)
    if step.is_item or not (handler and step.run.graph.handles(step.name, handler)):
        return None
    return endings.state_while_unresolved(Run.objects.under(child))
