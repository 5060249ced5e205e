"""Masking a run.

A value that goes into a tool's secret field is hidden in the run, in its outer runs and sub-runs, and on all
their reviews.
"""

from collections.abc import Collection, Sequence
from typing import Any

from calls.models import Call
from core import payloads
from reviews.models import Review
from reviews.models.search import forget_search_text
from tools import secrets
from workflows.models import Run, Step
from workflows.secret_values import SecretValues
from workflows.steps import type_of


def hide_secrets(
    run: Run, steps: Sequence[Step], *, attempts: Sequence[Call] = (), also: Collection[str] = ()
) -> None:
    """Mask these instances in place. Never save them afterwards."""
    found = SecretValues(run)
    scrub = secrets.Scrubber(found.values | set(also)).scrub
    rows: list[Any] = [run, *steps, *attempts]
    for row in rows:
        for name in payloads.columns(row._meta.model, payloads.MASKED):
            setattr(row, name, scrub(getattr(row, name)))
    for step in steps:
        spec = run.graph.specs[step.name]
        tool = type_of(spec).registered_tool(spec) or ""
        step.input = secrets.masked(step.input, found.fields_by_tool.get(tool, []))


def error_of(run: Run) -> str:
    return without_secrets(run.error, run)


def without_secrets(text: str, run: Run) -> str:
    return text and secrets.scrubbed(text, SecretValues(run).values)


def mark_secrets(review: Review, run: Run) -> None:
    """Store the run's secret values on a new review, and on the run's earlier reviews."""
    values = SecretValues(run).values
    if not values:
        return
    # A call's own secret does not mask its other arguments. Otherwise a caller could choose a secret to hide
    # them.
    holding = secrets.fields_holding(review.arguments, values - review.secrets)
    review.secret_fields = list(dict.fromkeys([*(review.secret_fields or []), *holding])) or None
    review.run_secrets = sorted(values)
    # One step's result may turn out to be a secret only now, when a later step is about to use it.
    steps = Step.objects.filter(run__root_id=run.root_id)
    earlier = Review.objects.filter(pk__in=steps.values("review"), purged_at=None)
    for review_id, known in earlier.order_by("pk").values_list("pk", "run_secrets"):
        if not values.issubset(known or []):
            Review.objects.filter(pk=review_id).update(run_secrets=sorted(values.union(known or [])))
            forget_search_text([review_id])
