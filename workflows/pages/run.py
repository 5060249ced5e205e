"""A run's page: its graph, each step's input, output and attempts, and what people can do to it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any
from uuid import UUID, uuid4

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.cache import never_cache

from accounts.callers import SignedInRequest
from audit.models import Event
from core import exactjson, pages
from core.errors import Invalid, Problem
from reviews import guards
from workflows import access, files
from workflows.engine import needs
from workflows.models import Run, Step
from workflows.pages import holdups, steps
from workflows.pages.drawing import draw
from workflows.services import runs, signals
from workflows.states import RunState, StepState
from workflows.steps import describe

MAX_UNKNOWN_ITEMS = 5  # Of one step. The next ones appear as these are settled.
TYPED_FIELDS = ["reason", "result", "data"]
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
    if name := typed("signal"):
        data = _json(request, "data")
        signals.send(run.pk, name, actor=request.user, data=data, idempotency_key=typed("idempotency_key"))
        return f"The signal {name} was sent."
    if typed("resolution") not in runs.RESOLUTIONS:
        raise Invalid("Choose one of the buttons.")
    runs.settle(
        run.pk,
        typed("step"),
        typed("resolution"),
        actor=request.user,
        index=pages.number(typed("index")) if typed("index") else None,
        result=_json(request, "result") if typed("resolution") == "succeeded" else None,
        reason=typed("reason"),
    )
    return "Your finding is on record."


def _errors(request: SignedInRequest, problem: Problem) -> dict[str, str]:
    if at_fields := {each.path: each.message for each in problem.faults if each.path in TYPED_FIELDS}:
        return at_fields
    # The form may be gone from the page by now, so the message repeats the text.
    unsent = "\n".join(pages.typed(request, name) for name in TYPED_FIELDS).strip()
    return {"page": problem.detail, "unsent": unsent}


def _json(request: SignedInRequest, field: str) -> Any:
    try:
        return exactjson.parse(text) if (text := pages.typed(request, field)) else None
    except Invalid as error:
        raise Invalid.at(field, error.detail) from None


def _unknown(current: Iterable[Step]) -> Iterator[Step]:
    for step in current:
        if step.state == StepState.UNKNOWN:
            yield step
        elif step.tally.of(StepState.UNKNOWN):
            yield from step.items.filter(state=StepState.UNKNOWN)[:MAX_UNKNOWN_ITEMS]


def _was_posted(request: SignedInRequest, step: Step) -> bool:
    index = str(step.index) if step.is_item else None
    return (request.POST.get("step"), request.POST.get("index")) == (step.name, index)


def _render(request: SignedInRequest, run: Run, problem: Problem | None = None) -> HttpResponse:
    rounds = defaultdict(list)
    for step in run.steps.filter(index=None).order_by("round"):
        rounds[step.name].append(step)
    current = {name: each[-1] for name, each in rounds.items()}
    shown = [step for each in rounds.values() for step in each]
    unknown = list(_unknown(current.values()))
    steps.prepare(run, [*shown, *(step for step in unknown if step.is_item)])
    held = [step for step in current.values() if step.state in WAITS and not step.has_items]
    specs = run.graph.specs
    by_people = Event.objects.about(run).filter(
        type__in=["run.cancelled", "run.resumed", "run.signalled", "step.settled"]
    )
    return pages.page(
        request,
        "workflows/run.html",
        files=files.shown_on_page(run),
        status=problem.status if problem else 200,
        errors=_errors(request, problem) if problem else {},
        holdups=list(holdups.of_run(run)),
        title="Run",
        run=run,
        opened=steps.leave_out_large_values(shown, pages.number(request.GET.get("show", ""))),
        drawing=draw(run.graph, current),
        steps=[(current[n], describe(specs[n]), rounds[n]) for n in run.graph.order],
        waiting=[
            (step, holdups.of_review(step.review) if step.review else "")
            for step in held
            if not step.type.waits
        ],
        waits=[(step, signals.may_send(request.user, step), uuid4()) for step in held if step.type.waits],
        lists=[(current[n], holdups.of_items(current[n])) for n in run.graph.order if current[n].counts],
        unknown=[(step, needs.of(step), _was_posted(request, step)) for step in unknown],
        readable_reviews=steps.readable_reviews(shown, request.user),
        interventions=by_people,
        can_settle=access.may_settle(request.user, run),
        can_resume=run.state == RunState.FAILED
        and not (run.parent_step_id or run.purged_at or guards.over(run.cached_version).halt())
        and runs.can_resume(run, request.user),
        can_open_workflow=access.named_on(request.user).contains(run.workflow),
        typed=request.POST,
    )
