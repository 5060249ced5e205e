"""Prepared queries that every step of every run uses."""

from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import F, Q, QuerySet, Subquery, UUIDField

from core.db.prepared import Prepared
from reviews import rows as review_rows
from reviews.models import Review, State
from workflows.models import Run, Step
from workflows.states import Place

MAX_LISTED_REVIEWS = 500


@Prepared
def run_for_update(run_id: UUID) -> QuerySet[Run]:
    return Run.objects.without_large_input().select_for_update(no_key=True).filter(pk=run_id)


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
    root = Run.objects.without_large_input().filter(pk=step.values("run__root_id")[:1])
    return root.annotate(run_of_step=Subquery(step.values("run_id")[:1], UUIDField()))


@Prepared
def step_with_run(step_id: int) -> QuerySet[Step]:
    return Step.objects.filter(pk=step_id).select_related("run").defer("run__input")


@Prepared
def step(step_id: int) -> QuerySet[Step]:
    return Step.objects.filter(pk=step_id)


@Prepared
def next_in_line(run_id: UUID, name: str, round: int) -> QuerySet[Step]:
    """The first item of a step that wants a place."""
    return Step.objects.filter(run=run_id, name=name, round=round, place=Place.WANTED).order_by("index")[:1]


@Prepared
def due_steps(now: datetime) -> QuerySet[Step, Any]:
    return Step.objects.filter(due_at__lte=now).order_by("due_at").values_list("pk", flat=True)[:100]


@Prepared
def whole_steps(run_id: UUID) -> QuerySet[Step]:
    return Step.objects.filter(run=run_id, index=None, superseded=False)


@Prepared
def output(step_id: int) -> QuerySet[Step, Any]:
    return Step.objects.filter(pk=step_id).values_list("output", flat=True)


@Prepared
def input(step_id: int) -> QuerySet[Step, Any]:
    return Step.objects.filter(pk=step_id).values_list("input", flat=True)


@Prepared
def pending_reviews(run_id: str) -> QuerySet[Review]:
    return pending_among(Q(run_id=run_id))


def pending_among(reviews: Q) -> QuerySet[Review]:
    pending = review_rows.with_seats().filter(reviews, state=State.PENDING, subject_type="step")
    return pending.order_by("created_at")[:MAX_LISTED_REVIEWS]
