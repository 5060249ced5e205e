"""What a step's placeholders can see."""

from collections.abc import Mapping
from typing import Any

from core import placeholders
from workflows import rows
from workflows.engine.planner import Status
from workflows.models import Run
from workflows.states import StepState


def values_for(run: Run, templates: Any) -> dict[str, Any]:
    """Only the results that the templates name are loaded. A step that gave none is missing."""
    names = run.graph.names
    wanted = {reference.parts[0] for reference in placeholders.references(templates)} & names.keys()
    results = _results(run, {names[name] for name in wanted}) if wanted else {}
    about_run = {"input": run.input, "id": str(run.pk), "created_at": run.created_at.isoformat()}
    return {"workflow": about_run} | {name: results[names[name]] for name in wanted if names[name] in results}


def output_of(run: Run, steps: Mapping[str, Status]) -> Any:
    template = run.loaded.definition.get("output")
    if template is not None:
        # With branches, some of the steps that it names will have been skipped.
        return placeholders.render(template, values_for(run, template), missing=lambda _: None)
    done = [name for name in run.graph.order if steps[name].state == StepState.SUCCEEDED]
    return rows.current_step.one(run.pk, done[-1]).output if done else None


def _results(run: Run, names: set[str]) -> dict[str, Any]:
    ended = run.steps.filter(superseded=False, name__in=names).exclude(exit="")
    return dict(ended.values_list("name", "output"))
