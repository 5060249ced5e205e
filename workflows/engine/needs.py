"""What later steps read from a step's result. A person who settles the step must supply that."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from core import placeholders
from core.errors import Fault, Invalid
from workflows.language.graph import Exit, Graph
from workflows.models import Step
from workflows.steps import gate, references

MAX_NAMED = 10


class Need(NamedTuple):
    reference: placeholders.Reference
    reader: str
    is_certain: bool  # No branch lies between the two steps.

    def is_met_by(self, result: Any) -> bool:
        try:
            self.reference.look_up({self.reference.parts[0]: result})
        except placeholders.Missing:
            return False
        return True


def of(step: Step) -> list[Need]:
    return list(dict.fromkeys(_needs(step))) if step.run.is_open else []


def check(step: Step, result: Any) -> None:
    """Raise Invalid if a later step would fail on this result, which could not be corrected afterwards."""
    unmet = [need for need in of(step) if result is None or (need.is_certain and not need.is_met_by(result))]
    if unmet:
        read = ", ".join(
            dict.fromkeys(f'"{each.reader}" reads {each.reference}' for each in unmet[:MAX_NAMED])
        )
        what = "Give its result" if result is None else "The result lacks something"
        raise Invalid.listing([Fault("result", f"{what}, because {read}.")], code="result_needed")


def _needs(step: Step) -> Iterator[Need]:
    run, graph = step.run, step.run.graph
    if step.is_item:
        return  # Later steps read the list of results, where any item may have no output.
    for name, is_certain in _after_success(graph, step.name).items():
        # What is only shown to a person may be missing.
        for reference in references(graph.specs[name], except_in=[*gate.TEMPLATED, "message"]):
            if graph.names.get(reference.parts[0]) == step.name:
                yield Need(reference, name, is_certain)
    is_output_of_run = "output" not in run.cached_version.definition and not graph.following(
        step.name, Exit.NEXT
    )
    if run.parent_step and is_output_of_run:
        is_last = graph.order[-1] == step.name
        yield from (need._replace(is_certain=need.is_certain and is_last) for need in _needs(run.parent_step))


def _after_success(graph: Graph, first: str) -> dict[str, bool]:
    """The steps that can follow its success, each with whether no condition or handler lies on the way."""
    reached = dict.fromkeys(graph.following(first, Exit.NEXT), True)
    for name in graph.order:
        for target in graph.after[name] if name in reached else ():
            is_certain = reached[name] and Exit.NEXT in graph.before[target][name]
            reached[target] = reached.get(target, True) and is_certain
    return reached
