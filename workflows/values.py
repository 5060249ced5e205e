"""What a step's placeholders can see."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from core import placeholders
from workflows import rows
from workflows.models import Run, Step
from workflows.states import StepState
from workflows.steps import references


def values_of(step: Step) -> dict[str, Any]:
    if step.is_item:
        return input_of_step(step.parent) | {"item": step.item, "index": step.index}
    return _values(step.run, references(step.spec))


def shared_by_items(step: Step, values: Mapping[str, Any]) -> dict[str, Any]:
    """Only what the items read. Each loads this, and a whole result may hold the whole list."""
    paths = [reference.parts for reference in references(step.spec | {"for_each": []})]
    return _pruned(values, paths)


def output_of(run: Run) -> Any:
    template = run.cached_version.definition.get("output")
    if template is not None:
        values = _values(run, placeholders.references(template))
        # With branches, some of the steps that it names will have been skipped.
        return placeholders.render(template, values, missing=lambda _: None)
    steps = (run.current_steps[name] for name in reversed(run.graph.order))
    return next((output_of_step(step) for step in steps if step.state == StepState.SUCCEEDED), None)


def input_of_step(step: Step) -> Any:
    if "input" not in vars(step):
        step.set_loaded(input=rows.input.one(step.pk))
    return step.input


def output_of_step(step: Step) -> Any:
    if "output" not in vars(step):
        step.set_loaded(output=rows.output.one(step.pk))
    return step.output


def _values(run: Run, wanted: list[placeholders.Reference]) -> dict[str, Any]:
    """Load the results that these references name. A step with no result is left out."""
    names, firsts = run.graph.names, {reference.parts[0] for reference in wanted}
    steps = {name: run.current_steps[names[name]] for name in firsts & names.keys()}
    values = {name: output_of_step(step) for name, step in steps.items() if step.exit}
    if "workflow" in firsts:
        values["workflow"] = {"input": run.input, "id": str(run.pk), "created_at": run.created_at.isoformat()}
    return values


def _pruned(value: Any, paths: list[list[str]]) -> Any:
    """The parts of a value that these paths lead to. A list becomes an object, which paths read alike."""
    if not all(paths) or not isinstance(value, Mapping | list):
        return value
    kept = {}
    for first in dict.fromkeys(path[0] for path in paths):
        with suppress(placeholders.Missing):
            part = placeholders.Reference(f"value.{first}").look_up({"value": value})
            kept[first] = _pruned(part, [path[1:] for path in paths if path[0] == first])
    return kept
