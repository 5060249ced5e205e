"""A workflow's page: any version drawn, its schedule, and a form that starts a run."""

from typing import Any
from uuid import uuid4
from zoneinfo import ZoneInfo

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.cache import never_cache

from accounts.callers import SignedInRequest
from core.errors import Fault, Problem
from core.pages import number, page, typed
from reviews import guards
from workflows import access, cron
from workflows.configuration import shortages_in
from workflows.language.checks import warnings_on
from workflows.models import Schedule, Version, Workflow
from workflows.pages.drawing import draw
from workflows.pages.starting import DocumentForm, FieldsForm, StartForm
from workflows.services import runs, schedules


@never_cache
@login_required
def workflow_page(request: SignedInRequest, workflow_id: int) -> HttpResponse:
    workflow = get_object_or_404(access.named_on(request.user), pk=workflow_id)
    if "schedule" in request.POST:
        return _change_schedule(request, workflow)
    wanted = number(request.GET.get("version", ""))
    version = get_object_or_404(workflow.versions, number=wanted) if wanted else workflow.current
    assert version
    form = _start_form(request, version)
    if form.is_valid():
        try:
            return redirect(runs.start(workflow.name, actor=request.user, **form.details())[0])
        except Problem as problem:
            for fault in problem.faults or [Fault("", problem.detail)]:
                field = form.field_for(fault)
                form.add_error(field, str(fault._replace(path="") if fault.path == field else fault))
    return page(
        request,
        "workflows/workflow.html",
        title="Workflow",
        workflow=workflow,
        version=version,
        versions=workflow.versions.defer("definition", "source"),
        drawing=draw(version.graph),
        warnings=[*warnings_on(version.graph), *shortages_in(version)],
        form=form,
        has_fields=FieldsForm.fits(version),
        halt=guards.over(version).halt(),
        can_edit=access.editable_by(request.user).contains(workflow),
        **_about_schedule(workflow),
    )


def _start_form(request: SignedInRequest, version: Version) -> StartForm:
    data = request.POST or None
    if "input" in request.POST or "document" in request.GET or not FieldsForm.fits(version):
        return DocumentForm(version, data)
    return FieldsForm(version, data, request.FILES if data else None, request.user)


def _about_schedule(workflow: Workflow) -> dict[str, Any]:
    schedule = Schedule.objects.filter(workflow=workflow).first()
    if schedule is None:
        return {}
    there = schedule.next_run_at and schedule.next_run_at.astimezone(ZoneInfo(schedule.timezone))
    return {
        "schedule": schedule,
        "times": cron.in_words(schedule.cron),
        "next_run_there": there and f"{there:%a %d %b, %H:%M}",
        "obstacle": schedules.obstacle(workflow),
        "key": uuid4(),
    }


def _change_schedule(request: SignedInRequest, workflow: Workflow) -> HttpResponse:
    person = request.user
    try:
        match request.POST["schedule"]:
            case "run":
                key = typed(request, "idempotency_key")[:255] or str(uuid4())
                return redirect(schedules.run_now(workflow, actor=person, idempotency_key=key))
            case "pause":
                schedules.pause(workflow, actor=person)
                messages.success(request, "The schedule is paused. Open runs go on.")
            case "unpause":
                schedules.unpause(workflow, actor=person)
                messages.success(request, "The schedule is on again, from its next time.")
    except Problem as problem:
        messages.error(request, f"Nothing was done. {problem.detail}")
    return redirect(workflow)
