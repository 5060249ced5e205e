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
from workflows.secret_values import SecretValues, with_sub_runs
from workflows.steps import type_of

SHOWN = ["arguments", *payloads.columns(Review, payloads.MASKED)]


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


def secrets_of_items(step: Step, items: list[Any]) -> list[list[str] | None]:
    """For each item of a step that is starting, the run's secret values that it can read.

    An item's reviews store only these and its own. With every item's, the cost would grow as the square.
    """
    values = SecretValues.near(step).values
    _mark_earlier_reviews(step, values)
    find = secrets.Scrubber(values).found_in
    shared = find([step.input, step.feedback])
    return [sorted(shared | find(item)) or None for item in items]


def mark_secrets(review: Review, step: Step) -> None:
    """Store the run's secret values on a new review, and on the run's earlier reviews."""
    values = SecretValues.near(step).values
    if not values:
        return
    # A call's own secret does not mask its other arguments. Otherwise a caller could choose a secret to hide
    # them.
    holding = secrets.fields_holding(review.arguments, values - review.secrets)
    review.secret_fields = list(dict.fromkeys([*(review.secret_fields or []), *holding])) or None
    review.run_secrets = sorted(values)
    _mark_earlier_reviews(step, values)


def _mark_earlier_reviews(step: Step, values: set[str]) -> None:
    """One step's result may turn out to be a secret only now, when a later step is about to use it."""
    if step.is_item or not values:
        return
    item = next(step.enclosing_items(), None)
    runs = with_sub_runs(item.child) if item and item.child else Run.objects.filter(root_id=step.run.root_id)
    steps = Step.objects.filter(run__in=runs)
    earlier = Review.objects.filter(pk__in=steps.values("review"), purged_at=None).order_by("pk")
    find = secrets.Scrubber(values).found_in
    # An item's review gets only the values that it holds.
    of_items = earlier.exclude(batch=None).values_list("pk", "run_secrets", *SHOWN)
    found = [(review_id, known, find(shown)) for review_id, known, *shown in of_items.iterator(200)]
    found += [
        (pk, known, values) for pk, known in earlier.filter(batch=None).values_list("pk", "run_secrets")
    ]
    for review_id, known, wanted in found:
        if not wanted.issubset(known or []):
            Review.objects.filter(pk=review_id).update(run_secrets=sorted(wanted.union(known or [])))
            forget_search_text([review_id])
