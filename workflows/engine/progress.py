"""Moving a run forward as far as it can go without a call or a person. The caller holds the lock."""

from operator import attrgetter
from typing import Any, cast
from uuid import UUID

from django.utils import timezone

from audit import trail
from audit.actors import SYSTEM, Actor
from core import jobs, schemas
from core.db.rows import insert
from core.errors import Invalid
from notifications import outbox
from reviews import guards
from reviews.models import State
from workflows import rows
from workflows.engine import endings, gates, planner
from workflows.engine.values import output_of, values_for
from workflows.models import Run, Step, load_version
from workflows.states import RunState, StepState
from workflows.steps import TYPES
from workflows.steps.acting import ActingStep
from workflows.steps.base import Act, Ask, Delegate, Done, Values

STEP_JOB = "secondkey.steps"


def begin_run(run: Run, *, actor: Actor) -> None:
    """Save a new run with its steps, and start the first of them."""
    definition = run.loaded.definition
    if faults := schemas.faults(run.input, definition.get("input_schema", True)):
        raise Invalid.listing([fault.under("input") for fault in faults], code="invalid_input")
    if definition.get("distinct_approvers") and not run.distinct_in:
        run.distinct_in = str(run.pk)
    run.save()
    insert([Step(run=run, name=name) for name in run.graph.specs])
    trail.record("run.started", run, actor=actor, workflow=run.name, version=run.loaded.number)
    outbox.publish("run.started", run)
    advance(run)


def carry_on(run: Run) -> None:
    """After any change: advance this run, then each run around it."""
    advance(run)
    while run.parent_step_id:
        step = rows.step_with_run.one(run.parent_step_id)
        if step.state in (StepState.RUNNING, StepState.WAITING, StepState.BLOCKED):
            _mirror(step, run)
        run = step.run
        advance(run)


def advance(run: Run) -> None:
    steps = statuses(run) if run.is_open else {}
    while run.is_open and any(moves := planner.plan(run.graph, steps)):
        if moves.skip:
            run.steps.filter(superseded=False, name__in=moves.skip).update(state=StepState.SKIPPED)
            steps |= dict.fromkeys(moves.skip, planner.Status(StepState.SKIPPED))
        for step in sorted(
            (rows.current_step.one(run.pk, name) for name in moves.start), key=attrgetter("pk")
        ):
            if run.is_open:
                step.run = run
                _start(step)
                steps[step.name] = planner.Status(step.state, step.exit)
    if run.is_open:
        state = planner.run_state(steps)
        if state == RunState.COMPLETED:
            run.output = output_of(run, steps)
            endings.end_run(run, state)
            return
        if state != run.state and state != RunState.RUNNING:
            outbox.publish(f"run.{state}", run)
        run.move_to(state)
    endings.save(run)


def statuses(run: Run) -> dict[str, planner.Status]:
    return {name: planner.Status(state, exit) for name, state, exit in rows.statuses(run.pk)}


def queue(step: Step) -> None:
    """Hand a call to the workers."""
    step.state, step.due_at = StepState.QUEUED, timezone.now()
    step.attempts_left = acting(step).max_attempts(step.spec)
    step.save()
    jobs.registry[STEP_JOB].hint()


def acting(step: Step) -> ActingStep:
    return cast(ActingStep, TYPES[step.spec["type"]])


def reopen(step: Step) -> None:
    """Make a step that did not succeed start again. It keeps its input, and so its idempotency key."""
    step.state, step.exit, step.error, step.output = StepState.PENDING, "", "", None
    step.review, step.finished_at, step.due_at = None, None, None
    step.save()


def resume(run: Run, *, actor: Actor) -> None:
    run.resume()
    steps = run.steps.filter(superseded=False)
    # The planner skips again those that a branch had skipped.
    steps.filter(state=StepState.SKIPPED).update(state=StepState.PENDING)
    for step in steps.filter(exit="", state__in=[StepState.FAILED, StepState.CANCELLED]):
        reopen(step)
    trail.record("run.resumed", run, actor=actor)


def revise(approval: Step, first: str, feedback: str, *, actor: Actor) -> None:
    run = approval.run
    names = planner.to_redo(run.graph, statuses(run), first=first, approval=approval.name)
    outdated = list(run.steps.filter(superseded=False, name__in=names).order_by("pk"))
    for step in outdated:
        if step.state == StepState.WAITING:
            endings.cancel_step(step, f"Changes were requested, so {first} is running again.", actor)
    run.steps.filter(pk__in=[step.pk for step in outdated]).update(superseded=True)
    Step.objects.bulk_create(
        Step(run=run, name=step.name, round=step.round + 1, feedback=feedback if step.name == first else "")
        for step in outdated
    )


def _start(step: Step) -> None:
    spec = step.spec
    step_type = TYPES[spec["type"]]
    step.started_at = step.started_at or timezone.now()
    try:
        values = values_for(step.run, step_type.templates(spec))
        match step_type.begin(spec, values):
            case Done(output, exit):
                endings.end_step(step, StepState.SUCCEEDED, output=output, exit=exit)
            case Ask(data):
                step.input = data
                _ask(step, values)
            case Act(input):
                _act(step, input, values)
            case Delegate(workflow, input):
                _delegate(step, workflow, input | ({"feedback": step.feedback} if step.feedback else {}))
    except Invalid as error:
        endings.end_step(step, StepState.FAILED, error=error.detail)


def _ask(step: Step, values: Values) -> None:
    step.review = review = gates.open_gate(step, values)
    if review is None or review.state == State.APPROVED:
        queue(step)
    elif review.state == State.REJECTED:
        output = gates.result_of(review)
        endings.end_step(
            step, StepState.REJECTED, output=output, error=f"Policy denies this call. {review.reason}"
        )
    else:
        step.state = StepState.WAITING
        step.save()


def _act(step: Step, input: dict[str, Any], values: Values) -> None:
    step_type = acting(step)
    if step.input is None:
        step.input = step_type.with_feedback(input, step.feedback) if step.feedback else input
    step_type.check_input(step.spec, step.input)
    _ask(step, values)


def _delegate(step: Step, workflow: str, input: dict[str, Any]) -> None:
    run, child = step.run, Run.objects.filter(parent_step=step).first()
    step.input = input
    version = child.loaded if child else load_version(UUID(run.pinned[workflow]))
    if halt := guards.over(version).halt():
        raise Invalid(halt.detail)
    if child:
        # The outer run was resumed. What the sub-run has done must not be done again.
        if child.state in (RunState.FAILED, RunState.CANCELLED):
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
        ]
        child = Run(
            workflow_id=version.workflow_id,
            version_id=version.pk,
            parent_step=step,
            path=f"{run.path}{step.name}/",
            input=input,
            **{name: getattr(run, name) for name in inherited},
        )
        begin_run(child, actor=Actor("workflow", run.name, str(run.pk)))
    _mirror(step, child)


def _mirror(step: Step, child: Run) -> None:
    """A workflow step is in the state of its sub-run."""
    if child.is_open:
        step.state = child.state
        step.save()
    elif child.state == RunState.COMPLETED:
        endings.end_step(step, StepState.SUCCEEDED, output=child.output)
    elif unresolved := _unresolved_before_handler(step, child):
        step.state = StepState.BLOCKED if StepState.UNKNOWN in unresolved else StepState.RUNNING
        step.save()
    else:
        endings.end_step(step, child.state, error=f"In {child.name}: {child.error}")


def _unresolved_before_handler(step: Step, child: Run) -> set[str]:
    """A fallback must not start while a call that it replaces may yet turn out to have happened."""
    handler = endings.HANDLED_BY.get(child.state)
    if not (handler and step.run.graph.handles(step.name, handler)):
        return set()
    below = Step.objects.filter(run__root_id=child.root_id, run__path__startswith=child.path)
    return set(below.filter(state__in=[StepState.RUNNING, StepState.UNKNOWN]).values_list("state", flat=True))
