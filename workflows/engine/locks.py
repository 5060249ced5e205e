"""Locking a run. One lock, on the outermost run, covers it and all its sub-runs, so branches join once.

These functions load each run and step once, and link them to each other. The engine changes them in
memory and calls `save_later`, so each changed row is written once.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from core.db.transactions import atomic
from reviews import rows as review_rows
from reviews.models import Review
from workflows import rows
from workflows.models import Run, Step


@contextmanager
def locked_run(run_id: UUID, root_id: UUID) -> Iterator[Run]:
    with atomic():
        yield _run_under(rows.run_for_update.one(root_id), run_id)


def lock_step(step_id: int, *, skip_locked: bool = False) -> Step | None:
    """In the caller's transaction. None if `skip_locked` is set and another transaction holds the lock."""
    root = (rows.root_for_update_if_free if skip_locked else rows.root_for_update).first(step_id)
    return root and _step_of(_run_under(root, root.run_of_step), step_id)


def review_of(step: Step) -> Review | None:
    """Return the step's review, locked. It is read only once in a transaction."""
    if step.review_id and not Step.review.is_cached(step):
        attach(step, review_rows.for_update.one(step.review_id))
    return step.review


def attach(step: Step, review: Review) -> None:
    step.review, review.locked_subject = review, step


def _run_under(root: Run, run_id: UUID) -> Run:
    if run_id == root.pk:
        return root
    run = rows.sub_run.one(run_id)
    assert run.parent_step_id
    run.parent_step = _step_of(_run_under(root, run.parent_run_id), run.parent_step_id)
    return run


def _step_of(run: Run, step_id: int) -> Step:
    if name := next((each.name for each in run.current_steps.held.values() if each.pk == step_id), None):
        return run.current_steps[name]
    step = rows.step.one(step_id)  # It is an item, or a request for changes has superseded it.
    step.run = run
    return step.parent.adopt(step) if step.is_item else step
