"""The wording of notices about runs."""

from functools import partial

from accounts.models import User
from core import display
from notifications.notices import Content, describers, event_types, register
from workflows import access, masking
from workflows.api.serializers import represent
from workflows.models import Run, Step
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


def _safe(error: str) -> str:
    return display.one_line(display.without_secrets(error), 500)


for ending in ENDINGS:
    register(f"run.{ending}")(partial(ended, ending))

describers["run"] = lambda run_id: represent([Run.objects.get(pk=run_id)], None)[0]
event_types += ["run.started", *(f"run.{state}" for state in RunState if state != RunState.RUNNING)]
