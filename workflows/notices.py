"""The wording of notices about runs."""

from functools import partial

from accounts.models import User
from core import display
from core.links import base_url
from notifications.notices import Content, describers, event_types, letter, register
from workflows import access, masking
from workflows.api.serializers import represent
from workflows.models import Run, Schedule, Step
from workflows.states import RunState, StepState

ENDINGS = {RunState.FAILED: "failed", RunState.EXPIRED: "expired", RunState.REJECTED: "was rejected"}


def ended(state: RunState, run_id: str, person: User) -> Content | None:
    run = Run.objects.get(pk=run_id)
    if run.state != state:
        return None
    masking.hide_secrets(run, [])
    title = f"A run of {run.name} {ENDINGS[state]}"
    next_step = (
        "Once the cause is fixed, it can be resumed from the failed step." if state == RunState.FAILED else ""
    )
    return Content(title, "run", {"run": run, "cause": _safe(run.error), "next_step": next_step})


@register("step.unknown")
def blocked(step_id: str, person: User) -> Content | None:
    step = Step.objects.select_related("run").get(pk=step_id)
    if step.state != StepState.UNKNOWN:
        return None
    masking.hide_secrets(step.run, [step])
    who = "Check" if access.may_settle(person, step.run) else "An administrator or its owner must check"
    context = {
        "run": step.run,
        "cause": f'Step "{step}": {_safe(step.error)}',
        "next_step": f"The call may have happened, so nothing will repeat it. {who} whether it did.",
    }
    state = "is blocked" if step.run.is_open else "has a step with an unknown outcome"
    return Content(f"A run of {step.run.name} {state}", "run", context)


@register("schedule.skipped")
def skipped(schedule_id: str, person: User) -> Content | None:
    schedule = Schedule.objects.filter(pk=schedule_id, skipped_at__isnull=False).first()
    if schedule is None:
        return None
    return letter(
        f"A scheduled run of {schedule.workflow} did not start",
        "Workflow",
        f"The run for {schedule.skipped_at:%d %b %Y, %H:%M} UTC was skipped. {schedule.skipped_because}",
        next_step="Later times are skipped too while that lasts, with no further email.",
        button=("Open the workflow", base_url() + schedule.workflow.get_absolute_url()),
    )


def _safe(error: str) -> str:
    return display.one_line(display.without_secrets(error), 500)


for ending in ENDINGS:
    register(f"run.{ending}")(partial(ended, ending))

describers["run"] = lambda run_id: represent([Run.objects.get(pk=run_id)], None)[0]
event_types += ["run.started", *(f"run.{state}" for state in RunState if state != RunState.RUNNING)]
