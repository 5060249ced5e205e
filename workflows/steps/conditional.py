from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from core import cel, placeholders
from core.errors import Fault, Invalid
from workflows.language import conditions
from workflows.language.graph import Exit, Graph, Spec
from workflows.steps.base import STEP_ID, Done, Known, StepType, Values

EXAMPLE = "For example: {{workflow.input.amount}} > 100 AND {{check.verdict}} != 'safe'."
CEL_EXAMPLE = 'For example: workflow.input.amount > 100 && check.verdict in ["odd", "unsafe"].'
RENAME = "To read a step whose id has a hyphen, or is one of CEL's own words, give it an output name."


class ConditionalStep(StepType):
    properties = {
        "when": {"type": "string", "description": f"A CEL expression. {CEL_EXAMPLE}"},
        "condition": {"type": "string", "maxLength": 10_000, "description": EXAMPLE},
        "if_true": STEP_ID,
        "if_false": STEP_ID,
    }
    only_decides = True

    def check(self, spec: Spec, graph: Graph, known: Known) -> Iterator[Fault]:
        if "when" in spec and "condition" in spec:
            yield Fault("when", "It has both when and condition.", "Keep one.")
        elif "when" not in spec and "condition" not in spec:
            yield Fault("condition", "It has neither when nor condition.", f"Add when. {CEL_EXAMPLE}")
        try:
            conditions.parse(spec.get("condition", "true"))
        except Invalid as error:
            yield Fault("condition", error.detail, EXAMPLE)
        if "when" in spec:
            yield from _faults_in_when(spec["when"], graph)
        if Exit.TRUE not in spec and Exit.FALSE not in spec:
            yield Fault("if_true", "The condition decides nothing.", "Give it if_true, if_false, or both.")

    def templates(self, spec: Spec) -> dict[str, Any]:
        try:
            if "when" in spec:
                names = sorted(_compiled(spec["when"]).names or ())
                return {"when": [str(placeholders.Reference(name)) for name in names]}
            return {"condition": list(conditions.templates(conditions.parse(spec.get("condition", "true"))))}
        except (Invalid, cel.CelError):
            return {}

    def describe(self, spec: Spec) -> str:
        if "when" in spec:
            return f"checks whether {spec['when'].replace('workflow.input.', '')}"
        names = placeholders.PLACEHOLDER.sub(
            lambda match: match[1].removeprefix("workflow.input."), spec["condition"]
        )
        return f"checks whether {names}"

    def describe_branches(self, spec: Spec) -> str:
        return ", and leads to " + " or ".join(spec.get(exit, "nothing") for exit in (Exit.TRUE, Exit.FALSE))

    def begin(self, spec: Spec, values: Values) -> Done:
        if "when" in spec:
            result = _holds(_compiled(spec["when"]), values)
        else:
            result = conditions.evaluate(conditions.parse(spec["condition"]), values)
        return Done({"result": result}, Exit.TRUE if result else Exit.FALSE)


@lru_cache(maxsize=1024)
def _compiled(source: str) -> cel.Expression:
    return cel.Expression(source, condition=True, names=cel.variables_in(source))


def _holds(expression: cel.Expression, values: Values) -> bool:
    try:
        return expression.holds(cel.Bindings(values, expression.names))
    except cel.CelError as error:
        raise Invalid(f"Its condition could not be evaluated. {error}") from None


def _faults_in_when(source: str, graph: Graph) -> Iterator[Fault]:
    unreadable = any(name in source for name in graph.names if name in cel.TYPE_NAMES or "-" in name)
    try:
        names = _compiled(source).names or frozenset()
    except cel.CelError as error:
        braces = "Write names without braces. " if "{{" in source else ""
        yield Fault("when", str(error), RENAME if unreadable else braces + CEL_EXAMPLE)
    else:
        if unreadable and names - {*graph.names, "workflow"}:
            yield Fault("when", "CEL reads a hyphen as a minus sign.", RENAME)
