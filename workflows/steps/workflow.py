from collections.abc import Iterator

from core.errors import Fault
from workflows.language.graph import Graph, Spec
from workflows.steps import for_each, gate
from workflows.steps.base import INPUT, STEP_ID, Delegate, Known, StepType, Values, render_object, unknown


class WorkflowStep(StepType):
    properties = for_each.PROPERTIES | {
        "workflow": {"type": "string", "description": "The name of the workflow to run as a sub-run."},
        "input": INPUT,
        "on_reject": STEP_ID,
        "on_timeout": gate.TIMEOUT_BRANCH,
    }
    required = ["workflow"]
    templated = ["input"]

    def check(self, spec: Spec, graph: Graph, known: Known) -> Iterator[Fault]:
        yield from unknown("workflow", "workflow", spec.get("workflow"), known.workflows)
        yield from for_each.check(spec)

    def sub_workflow(self, spec: Spec) -> str:
        return spec["workflow"]

    def describe(self, spec: Spec) -> str:
        return f"runs the workflow {spec['workflow']}"

    def begin(self, spec: Spec, values: Values) -> Delegate:
        return Delegate(spec["workflow"], render_object(spec, "input", values))
