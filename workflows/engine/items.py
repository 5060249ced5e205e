"""The items of a step with `for_each`: making them, summing them up, and trying the failed ones again.

These are the only functions that touch every item, and each runs once for a step. The caller holds the lock.
"""

from typing import Any

from django.conf import settings
from django.db.models import QuerySet, Sum
from django.utils import timezone

from audit.actors import SYSTEM
from calls.models import Call
from core.errors import Invalid
from core.sizes import size_of
from workflows import masking
from workflows.engine import endings, places
from workflows.language.graph import Exit
from workflows.models import STEP_CALL, Run, Step
from workflows.states import Place, StepState
from workflows.steps import for_each
from workflows.steps.base import Values, within_limits
from workflows.values import shared_by_items

RESULTS_IN_REQUESTS = 16  # All of a step's results together may be as large as this many requests.
REPEATED = [StepState.FAILED, StepState.CANCELLED]


def create(step: Step, values: Values) -> None:
    """Raises Invalid, which fails the step."""
    listed = for_each.items(step.spec, values)
    step.input = within_limits(shared_by_items(step, values))
    _count_nested(step, len(listed))
    step.counts = {StepState.PENDING.value: len(listed), Place.WANTED.value: len(listed)}
    step.save_later()
    secrets = masking.secrets_of_items(step, listed)
    same = {"run_id": step.run_id, "name": step.name, "round": step.round, "place": Place.WANTED.value}
    for index, item in enumerate(listed):
        Step(index=index, item=item, secrets=secrets[index], **same).save_later()


def finish(step: Step) -> None:
    """End a step whose items have all ended, unless their sub-runs have a call running or unknown."""
    if step.type.sub_workflow(step.spec):
        below = Run.objects.below(step.run, f"{step.name}[")
        if unresolved := endings.state_while_unresolved(below):
            endings.set_state(step, unresolved)
            return
    size = step.items.aggregate(size=Sum(size_of("item", "output", "error"), default=0))["size"]
    if size > (limit := RESULTS_IN_REQUESTS * settings.SECONDKEY_MAX_BODY_BYTES):
        error = f"Its items have ended, but their results together are over the limit of {limit:,} bytes."
        endings.end_step(step, StepState.FAILED, error=error)
        return
    listed: list[Any] = list(step.items.values("item", "state", "output", "error"))
    for result in listed:
        result["error"] = result["error"] or None
    output = {
        "results": listed,
        "succeeded": step.tally.of(StepState.SUCCEEDED),
        "failed": step.tally.failures,
    }
    if step.stopped_by is None:
        endings.end_step(step, StepState.SUCCEEDED, output=output)
        return
    cause = listed[step.stopped_by]
    is_handled = step.run.graph.handles(step.name, endings.HANDLED_BY.get(cause["state"], Exit.ERROR))
    state = cause["state"] if is_handled and cause["state"] in endings.HANDLED_BY else StepState.FAILED
    endings.end_step(step, state, output=output, error=f"Item {step.stopped_by}: {cause['error']}")


def reopen(step: Step) -> None:
    """Make the items that failed or were cancelled start again. Each keeps its input, and so its key."""
    step.stopped_by = None
    blank: dict[str, Any] = {"error": "", "output": None, "review": None, "finished_at": None}
    for state in REPEATED:
        count = (
            _repeatable(step).filter(state=state).update(state=StepState.PENDING, place=Place.WANTED, **blank)
        )
        places.recount(step, state, StepState.PENDING, count)
        places.recount(step, None, Place.WANTED, count)


def stop_at(item: Step, why: str) -> None:
    """Cancel an item, and have a worker cancel the other open ones and fail the step."""
    endings.close(item, StepState.CANCELLED, why, SYSTEM)
    item.parent.stopped_by, item.parent.due_at = item.index, timezone.now()
    item.parent.save_later()


def to_reopen_on_resume(run: Run) -> set[str]:
    """The steps that succeeded with failed items, if nothing has acted on their result, and those after them.

    Otherwise a check such as `pay.failed > 0` would fail the resumed run again, with no item repeated.
    """
    steps, names = run.current_steps, set()
    for step in steps.values():
        if step.has_items and step.state == StepState.SUCCEEDED and _repeatable(step).exists():
            later = run.graph.descendants(step.name)
            if not any(_has_acted(steps[name]) for name in later):
                names |= {step.name, *later}
    return names


def _repeatable(step: Step) -> QuerySet[Step]:
    """A call whose result was withheld has been made."""
    failed = step.items.filter(state__in=REPEATED)
    if step.type.sub_workflow(step.spec):
        inside = endings.withheld().filter(run__parent_step__in=failed, index=None)
        return failed.exclude(pk__in=inside.values("run__parent_step"))
    return failed.exclude(pk__in=endings.withheld() & failed)


def _has_acted(step: Step) -> bool:
    if step.state in (StepState.PENDING, StepState.SKIPPED):
        return False
    if step.type.only_decides and not step.type.is_approval:
        return False
    if step.exit or step.state not in REPEATED or step.child or step.counts:
        return True
    return Call.objects.of(STEP_CALL, [step.pk]).filter(unclear=True).exists()


def _count_nested(step: Step, count: int) -> None:
    """Lists inside lists multiply, so the outermost step counts all the items below it."""
    if enclosing := list(step.enclosing_items()):
        outermost = enclosing[-1].parent
        if outermost.tally.of("nested") + count > (limit := for_each.MAX_NESTED_ITEMS):
            raise Invalid(f"The lists inside a list may have at most {limit:,} items together.")
        places.recount(outermost, None, "nested", count)
