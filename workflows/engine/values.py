"""What a step's placeholders can see."""

from typing import Any

from core import placeholders
from workflows import rows
from workflows.models import Run, Step
from workflows.states import StepState


def values_for(run: Run, templates: Any) -> dict[str, Any]:
    """Load the results that these templates name. A step with no result is left out."""
    names = run.graph.names
    wanted = {reference.parts[0] for reference in placeholders.references(templates)} & names.keys()
    steps = {name: run.current_steps[names[name]] for name in wanted}
    about_run = {"input": run.input, "id": str(run.pk), "created_at": run.created_at.isoformat()}
    return {"workflow": about_run} | {name: output_of_step(step) for name, step in steps.items() if step.exit}


def output_of(run: Run) -> Any:
    template = run.cached_version.definition.get("output")
    if template is not None:
        # With branches, some of the steps that it names will have been skipped.
        return placeholders.render(template, values_for(run, template), missing=lambda _: None)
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
