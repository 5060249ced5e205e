"""A run's page: its graph, each step's input, output and attempts, and cancel, resume and settle."""

from collections import defaultdict
from functools import partial
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.cache import never_cache

from accounts.callers import SignedInRequest
from audit.models import Event
from calls.models import Call
from core import exactjson, pages
from core.errors import Invalid, Problem
from reviews import guards
from reviews.models import Review
from workflows import access, files, masking
from workflows.engine import needs
from workflows.models import STEP_CALL, Run
from workflows.pages import holdups
from workflows.pages.drawing import draw
from workflows.services import runs
from workflows.states import RunState, StepState
from workflows.steps import type_of

# In characters of JSON: for all the steps of a page together, and for each one after that.
ROOM_FOR_VALUES, ALWAYS_SHOWN = 200_000, 200
SETTLING_FIELDS = ["reason", "result"]
WAITS = (StepState.WAITING, StepState.BLOCKED)


@never_cache
@login_required
def run_page(request: SignedInRequest, run_id: UUID) -> HttpResponse:
    run = _current(request, run_id)
    if request.method != "POST":
        return _render(request, run)
    try:
        messages.success(request, _act(request, run))
    except Problem as problem:
        return _render(request, _current(request, run_id), problem)
    return redirect(run)


@never_cache
@login_required
def revision(request: SignedInRequest, run_id: UUID) -> HttpResponse:
    return HttpResponse(_current(request, run_id).revision, "text/plain")


def _current(request: SignedInRequest, run_id: UUID) -> Run:
    return pages.or_404(lambda: runs.current(run_id, seen_by=request.user))


def _act(request: SignedInRequest, run: Run) -> str:
    typed = partial(pages.typed, request)
    if "cancel" in request.POST:
        runs.cancel(run.pk, actor=request.user, reason=typed("reason"))
        return "Cancelled. Nothing more will start."
    if "resume" in request.POST:
        runs.resume(run.pk, actor=request.user)
        return "Resumed from the failed step."
    if typed("resolution") not in runs.RESOLUTIONS:
        raise Invalid("Choose one of the buttons.")
    result = None
    if typed("result") and typed("resolution") == "succeeded":
        try:
            result = exactjson.parse(typed("result"))
        except Invalid as error:
            raise Invalid.at("result", error.detail) from None
    runs.settle(
        run.pk, typed("step"), typed("resolution"), actor=request.user, result=result, reason=typed("reason")
    )
    return "Your finding is on record."


def _errors(request: SignedInRequest, problem: Problem) -> dict[str, str]:
    if at_fields := {each.path: each.message for each in problem.faults if each.path in SETTLING_FIELDS}:
        return at_fields
    # The form may be gone from the page by now, so the message repeats the text.
    unsent = "\n".join(pages.typed(request, name) for name in SETTLING_FIELDS).strip()
    return {"page": problem.detail, "unsent": unsent}


def _attach_attempts(steps: list[Any]) -> list[Call]:
    calls, by_step = list(Call.objects.of(STEP_CALL, [step.pk for step in steps])), defaultdict(list)
    for call in calls:
        by_step[call.owner_id].append(call)
    for step in steps:
        step.attempts = by_step[str(step.pk)]
    return calls


def _leave_out_large_values(steps: list[Any], wanted: int) -> str:
    """Those get a link to this page with `?show=`. Returns the name of the step that it asks for."""
    room = ROOM_FOR_VALUES
    for step in steps:
        size = len(exactjson.dumps([step.input, step.output]))
        step.is_left_out = size > max(room, ALWAYS_SHOWN) and step.pk != wanted
        room -= 0 if step.is_left_out else size
    return next((step.name for step in steps if step.pk == wanted), "")


def _render(request: SignedInRequest, run: Run, problem: Problem | None = None) -> HttpResponse:
    rounds = defaultdict(list)
    for step in run.steps.order_by("round"):
        rounds[step.name].append(step)
    current = {name: steps[-1] for name, steps in rounds.items()}
    shown = [step for steps in rounds.values() for step in steps]
    masking.hide_secrets(run, shown, attempts=_attach_attempts(shown))
    specs = run.graph.specs
    by_people = Event.objects.about(run).filter(type__in=["run.cancelled", "run.resumed", "step.settled"])
    reviews = Review.objects.visible_to(request.user).filter(pk__in=run.steps.values("review"))
    return pages.page(
        request,
        "workflows/run.html",
        files=files.shown_on_page(run),
        status=problem.status if problem else 200,
        errors=_errors(request, problem) if problem else {},
        holdups=list(holdups.of_run(run)),
        title="Run",
        run=run,
        opened=_leave_out_large_values(shown, pages.number(request.GET.get("show", ""))),
        drawing=draw(run.graph, current),
        steps=[(current[n], type_of(specs[n]).describe(specs[n]), rounds[n]) for n in run.graph.order],
        waiting=[
            (step, holdups.of_review(step.review) if step.review else "")
            for step in current.values()
            if step.state in WAITS
        ],
        unknown=[(step, needs.of(step)) for step in current.values() if step.state == StepState.UNKNOWN],
        readable_reviews=set(reviews.values_list("pk", flat=True)),
        interventions=by_people,
        can_settle=access.may_settle(request.user, run),
        can_resume=run.state == RunState.FAILED
        and not (run.parent_step_id or run.purged_at or guards.over(run.cached_version).halt())
        and runs.can_resume(run, request.user),
        can_open_workflow=request.user.is_staff and access.named_on(request.user).contains(run.workflow),
        typed=request.POST,
    )
