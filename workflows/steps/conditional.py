from collections.abc import Iterator
from typing import Any

from core import placeholders
from core.errors import Fault, Invalid
from workflows.language import conditions
from workflows.language.graph import Exit, Graph, Spec
from workflows.steps.base import STEP_ID, Done, Known, StepType, Values

EXAMPLE = "For example: {{workflow.input.amount}} > 100 AND {{check.verdict}} != 'safe'."


class ConditionalStep(StepType):
    properties = {
        "condition": {"type": "string", "maxLength": 10_000, "description": EXAMPLE},
        "if_true": STEP_ID,
        "if_false": STEP_ID,
    }
    required = ["condition"]
    only_decides = True

    def check(self, spec: Spec, graph: Graph, known: Known) -> Iterator[Fault]:
        try:
            conditions.parse(spec.get("condition", "true"))
        except Invalid as error:
            yield Fault("condition", error.detail, EXAMPLE)
        if Exit.TRUE not in spec and Exit.FALSE not in spec:
            yield Fault("if_true", "The condition decides nothing.", "Give it if_true, if_false, or both.")

    def templates(self, spec: Spec) -> dict[str, Any]:
        try:
            return {"condition": list(conditions.templates(conditions.parse(spec.get("condition", "true"))))}
        except Invalid:
            return {}

    def describe(self, spec: Spec) -> str:
        names = placeholders.PLACEHOLDER.sub(
            lambda match: match[1].removeprefix("workflow.input."), spec["condition"]
        )
        return f"checks whether {names}"

    def describe_branches(self, spec: Spec) -> str:
        return ", and leads to " + " or ".join(spec.get(exit, "nothing") for exit in (Exit.TRUE, Exit.FALSE))

    def begin(self, spec: Spec, values: Values) -> Done:
        result = conditions.evaluate(conditions.parse(spec["condition"]), values)
        return Done({"result": result}, Exit.TRUE if result else Exit.FALSE)
