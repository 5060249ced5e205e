from collections.abc import Iterator
from typing import NoReturn

from core import display, placeholders
from core.errors import Fault, Invalid
from workflows.language.graph import Exit, Graph, Spec
from workflows.steps.base import Known, StepType, Values


class FailStep(StepType):
    properties = {"message": {"type": "string", "minLength": 1, "description": "The run's error."}}
    required = ["message"]
    templated = ["message"]
    only_decides = ends_run = True

    def check(self, spec: Spec, graph: Graph, known: Known) -> Iterator[Fault]:
        if Exit.ERROR in spec:
            yield Fault(Exit.ERROR, "A fail step always ends the run.", "Remove it.")

    def describe(self, spec: Spec) -> str:
        return "ends the run as failed"

    def begin(self, spec: Spec, values: Values) -> NoReturn:
        message = placeholders.render(spec["message"], values, missing=placeholders.shown_as_missing)
        raise Invalid(display.as_text(message))
