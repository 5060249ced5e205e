"""Steps whose time has come.

That is a wait that is over, a list with more items to start or cancel, or a held result in an ended run.
"""

from django.utils import timezone

from audit.actors import SYSTEM
from core import jobs, sweep
from core.db import turns
from core.db.transactions import atomic
from reviews.services import results
from workflows import rows
from workflows.engine import endings, locks, progress, waits


@atomic()
def move(step_id: int) -> None:
    step = locks.lock_step(step_id)
    assert step
    if step.due_at is None or step.due_at > timezone.now():
        return  # A signal or another worker came first.
    if step.type.waits:
        waits.time_out(step)
    elif review := locks.review_of(step):
        step.due_at = None
        step.save_later()
        results.withhold(review, f"The run ended as {step.run.outermost.state}.")
    elif step.finished_at:
        endings.cancel_items(step, step.error, SYSTEM)
    else:
        step.due_at = None  # Advancing starts the next items, and sets it again if more are left.
        step.save_later()
    progress.advance_with_parents(step.run)


def _move_due_steps() -> bool:
    """Return whether any moved. One that fails is left for the next sweep."""
    moved = []

    def move_and_count(step_id: int) -> None:
        with turns.then_give_way():
            move(step_id)
        moved.append(step_id)

    sweep.each(rows.due_steps(timezone.now()), move_and_count)
    return bool(moved)


job = jobs.Job(progress.DUE_STEPS, _move_due_steps, threads=1)


@sweep.register
def _hint_if_due() -> None:
    if rows.due_steps(timezone.now()):
        job.hint()
