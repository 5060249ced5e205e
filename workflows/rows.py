"""Prepared queries that every step of every run uses."""

from typing import Any
from uuid import UUID

from django.db.models import F, QuerySet, Subquery, UUIDField

from core.db.prepared import Prepared
from reviews import rows as review_rows
from reviews.models import Review, State
from workflows.models import Run, Step


@Prepared
def run_for_update(run_id: UUID) -> QuerySet[Run]:
    return Run.objects.select_for_update(no_key=True).filter(pk=run_id)


@Prepared
def run_started_by(agent_id: int, run_id: UUID) -> QuerySet[Run]:
    return Run.objects.filter(agent=agent_id, pk=run_id)


@Prepared
def sub_run(run_id: UUID) -> QuerySet[Any]:
    return Run.objects.filter(pk=run_id).annotate(parent_run_id=F("parent_step__run"))


@Prepared
def root_of(step_id: int) -> QuerySet[Run]:
    return _root_of(step_id)


@Prepared
def root_for_update(step_id: int) -> QuerySet[Any]:
    return _root_of(step_id).select_for_update(no_key=True)


@Prepared
def root_for_update_if_free(step_id: int) -> QuerySet[Any]:
    return _root_of(step_id).select_for_update(no_key=True, skip_locked=True)


def _root_of(step_id: int) -> QuerySet[Any]:
    step = Step.objects.filter(pk=step_id)
    root = Run.objects.filter(pk=step.values("run__root_id")[:1])
    return root.annotate(run_of_step=Subquery(step.values("run_id")[:1], UUIDField()))


@Prepared
def step_with_run(step_id: int) -> QuerySet[Step]:
    return Step.objects.filter(pk=step_id).select_related("run")


@Prepared
def whole_steps(run_id: UUID) -> QuerySet[Step]:
    return Step.objects.filter(run=run_id, superseded=False)


@Prepared
def output(step_id: int) -> QuerySet[Step, Any]:
    return Step.objects.filter(pk=step_id).values_list("output", flat=True)


@Prepared
def input(step_id: int) -> QuerySet[Step, Any]:
    return Step.objects.filter(pk=step_id).values_list("input", flat=True)


@Prepared
def pending_reviews(run_id: str) -> QuerySet[Review]:
    return review_rows.with_seats().filter(run_id=run_id, state=State.PENDING, subject_type="step")
