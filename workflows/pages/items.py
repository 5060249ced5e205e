"""The items of a step with `for_each`, a page at a time."""

from typing import Any
from uuid import UUID

from django.contrib.auth.decorators import login_required
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.views.decorators.cache import never_cache

from accounts.callers import SignedInRequest
from core import pages, payloads
from reviews.summaries import summarise
from workflows.models import Step
from workflows.pages import steps
from workflows.services import runs
from workflows.states import StepState
from workflows.steps import describe

PAGE_SIZE = 50
RESULT = {"item", "state", "output", "error"}


@never_cache
@login_required
def items_page(request: SignedInRequest, run_id: UUID, step_id: int) -> HttpResponse:
    run = pages.or_404(lambda: runs.current(run_id, seen_by=request.user))
    with_items = run.steps.filter(index=None, counts__isnull=False)
    step = get_object_or_404(with_items.defer(*payloads.columns(Step, payloads.LARGE)), pk=step_id)
    items, state, index = step.items, request.GET.get("state", ""), request.GET.get("index", "").strip()
    shown_state = ""
    if index:
        items = items.filter(index=pages.number(index)) if index.isdecimal() else items.none()
    elif state in StepState.values:
        items, shown_state = items.filter(state=state), StepState(state).label.lower()
    page = Paginator(items.prefetch_related("sub_run"), PAGE_SIZE).get_page(request.GET.get("page"))
    shown: list[Any] = list(page)
    steps.prepare(run, shown)
    steps.leave_out_large_values(shown, shown[0].pk if index and shown else 0)
    for item in shown:
        item.summary = _in_one_line(item.item)
    return pages.page(
        request,
        "workflows/items.html",
        title="Items",
        run=run,
        step=step,
        description=describe(step.spec),
        items=page,
        shown_state=shown_state,
        index=index,
        readable_reviews=steps.readable_reviews(shown, request.user),
    )


def _in_one_line(item: Any) -> str:
    if isinstance(item, dict) and item.keys() == RESULT:  # It is from the results of an earlier list.
        item = item["output"] or item["item"]
    return summarise("", item).removeprefix(": ")
