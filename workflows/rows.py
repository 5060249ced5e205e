"""The queries behind every step of every run, with their SQL prepared."""

from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from core.db.prepared import Prepared
from workflows.models import Run, Step
from workflows.states import StepState


@Prepared
def run_for_update(run_id: UUID) -> QuerySet[Run]:
    return Run.objects.select_for_update(no_key=True).filter(pk=run_id)


@Prepared
def run_started_by(agent_id: int, run_id: UUID) -> QuerySet[Run]:
    return Run.objects.filter(agent=agent_id, pk=run_id).select_related("agent")


@Prepared
def step(step_id: int) -> QuerySet[Step]:
    return Step.objects.filter(pk=step_id)


@Prepared
def step_with_run(step_id: int) -> QuerySet[Step]:
    return Step.objects.filter(pk=step_id).select_related("run")


@Prepared
def root_for_update(step_id: int) -> QuerySet[Run, UUID]:
    root = Step.objects.filter(pk=step_id).values("run__root_id")[:1]
    return Run.objects.select_for_update(no_key=True).filter(pk=root).values_list("pk", flat=True)


@Prepared
def current_steps(run_id: UUID) -> QuerySet[Step]:
    return Step.objects.filter(run=run_id, superseded=False)


@Prepared
def current_step(run_id: UUID, name: str) -> QuerySet[Step]:
    return Step.objects.filter(run=run_id, name=name, superseded=False)


@Prepared
def statuses(run_id: UUID) -> QuerySet[Step, tuple[str, str, str]]:
    return Step.objects.filter(run=run_id, superseded=False).values_list("name", "state", "exit")


@Prepared
def overdue_reviews(root_id: UUID, now: datetime) -> QuerySet[Step, Any]:
    waiting = Step.objects.filter(run__root_id=root_id, state=StepState.WAITING)
    return waiting.filter(review__due_at__lte=now).values_list("review", flat=True)
