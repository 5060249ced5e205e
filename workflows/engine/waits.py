"""Steps that wait for a time or a signal. The caller holds the lock, and advances the run afterwards."""

from datetime import datetime

from django.utils import timezone

from workflows.engine import endings
from workflows.models import Run, Signal, Step
from workflows.states import StepState


def begin(step: Step, until: datetime | None) -> None:
    step.due_at = until
    endings.set_state(step, StepState.WAITING)
    if signal := _kept_for(step):
        deliver(signal, step)
    elif is_overdue(step):
        time_out(step)


def is_overdue(step: Step) -> bool:
    return step.type.waits and step.due_at is not None and step.due_at <= timezone.now()


def time_out(step: Step) -> None:
    assert step.due_at
    if name := step.type.signal(step.spec):
        error = f'The signal "{name}" did not come in time.'
        endings.end_step(step, StepState.EXPIRED, output={"data": None}, error=error)
    else:
        endings.end_step(step, StepState.SUCCEEDED, output={"until": step.due_at.isoformat()})


def deliver(signal: Signal, step: Step) -> None:
    signal.taken_at = timezone.now()
    signal.save(update_fields=["taken_at"])
    endings.end_step(step, StepState.SUCCEEDED, output={"data": signal.data})


def _kept_for(step: Step) -> Signal | None:
    """The oldest signal that came early, to the step's run or to a run that contains it."""
    if not (name := step.type.signal(step.spec)):
        return None
    runs: list[Run] = [step.run]
    while outer := runs[-1].parent_step:
        runs.append(outer.run)
    kept = Signal.objects.filter(run__in=runs, name=name, taken_at=None).defer("data").order_by("created_at")
    return next((each for each in kept if step.run.path + step.name in each.for_steps), None)
