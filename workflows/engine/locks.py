from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from core.db.transactions import atomic
from workflows import rows
from workflows.models import Run, Step


@contextmanager
def locked_run(run_id: UUID, root_id: UUID) -> Iterator[Run]:
    """One lock covers a run and all its sub-runs, so parallel branches join exactly once."""
    with atomic():
        root = rows.run_for_update.one(root_id)
        yield root if run_id == root_id else Run.objects.get(pk=run_id)


@contextmanager
def locked_step(step_id: int, run_id: UUID, root_id: UUID) -> Iterator[Step]:
    with locked_run(run_id, root_id) as run:
        step = rows.step.one(step_id)
        step.run = run
        yield step
