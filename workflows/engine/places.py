"""Sharing a step's `max_parallel` places between its items, and keeping its tally. The caller holds the lock.

An item has a place while it is queued or running. One that waits gives its place up. When it can go on and
none is free, its step is queued without a call, and `items.move` makes the call once its turn has come.
"""

from workflows.models import Step
from workflows.states import RESULT_HELD, Place, StepState
from workflows.steps import for_each

AT_WORK = (StepState.QUEUED, StepState.RUNNING)
UNDER_WAY = (StepState.RUNNING, StepState.BLOCKED)  # What is inside such a step may be at work, or not.


def note_state(item: Step, state: str) -> None:
    """Call it before an item's state changes."""
    recount(item.parent, item.state, state)
    if state == StepState.PENDING:
        set_place(item, Place.WANTED)
    elif not (_has_work(item) if state in UNDER_WAY and item.child else state in AT_WORK):
        set_place(item, None)


def take_for(step: Step) -> bool:
    """Take a place for each item that this step is, or is in. If one has to wait, return False."""
    for item in step.enclosing_items():
        if item.place != Place.TAKEN:
            is_next = is_free(item.parent) and not item.parent.tally.of(Place.WANTED)
            set_place(item, Place.TAKEN if is_next else Place.WANTED)
            if not is_next:
                return False
    return True


def is_free(step: Step) -> bool:
    return not is_stopped(step) and step.tally.of(Place.TAKEN) < for_each.max_parallel(step.spec)


def is_stopped(step: Step) -> bool:
    """Whether none of its items may start another call."""
    return step.stopped_by is not None or step.finished_at is not None


def _has_work(item: Step) -> bool:
    """Whether any branch of its sub-run is at work, or waiting for its turn."""
    return item.child is not None and any(map(_is_at_work, item.child.current_steps.values()))


def _is_at_work(step: Step) -> bool:
    if step.state not in UNDER_WAY:
        return step.state in AT_WORK
    if step.has_items:
        return bool(step.tally.of(*Place))
    return _has_work(step) if step.child else step.error != RESULT_HELD


def set_place(item: Step, place: Place | None) -> None:
    recount(item.parent, item.place, place)
    item.place = place
    item.save_later()


def recount(step: Step, was: str | None, now: str | None, count: int = 1) -> None:
    if was != now and count:
        step.counts = step.tally.moved(count, was, now)
        step.save_later()
