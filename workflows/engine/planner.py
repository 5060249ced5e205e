"""What happens next in a run: pure functions of a graph and its steps' states."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from workflows.language.graph import Graph
from workflows.states import RunState, StepState
from workflows.steps import type_of


class Status(Protocol):
    @property
    def state(self) -> str: ...

    @property
    def exit(self) -> str:
        """Set once the step has ended in a way that the run can go on from."""


class Plan(NamedTuple):
    start: list[str]
    skip: list[str]


def plan(graph: Graph, steps: Mapping[str, Status]) -> Plan:
    moves = Plan([], [])
    exits: dict[str, str] = {}  # For each step that has ended, provided that all steps before it have too.
    for name in graph.order:
        sources = graph.before[name]
        if not sources.keys() <= exits.keys():
            continue
        led = [exits[source] in leading for source, leading in sources.items()]
        reached = all(led) or (graph.specs[name].get("join") == "any" and any(led))
        step = steps[name]
        if step.state == StepState.PENDING:
            (moves.start if reached else moves.skip).append(name)
            if not reached:
                exits[name] = ""
        elif step.exit or step.state == StepState.SKIPPED:
            # After a revision, a step that ran in an earlier round may no longer be on the path.
            exits[name] = step.exit if reached else ""
    return moves


def run_state(steps: Mapping[str, Status]) -> RunState:
    """The state of an open run, once there is nothing left to start or skip."""
    states = {step.state for step in steps.values()}
    if states & {StepState.UNKNOWN, StepState.BLOCKED}:
        return RunState.BLOCKED
    if states & {StepState.QUEUED, StepState.RUNNING}:
        return RunState.RUNNING
    return RunState.WAITING if StepState.WAITING in states else RunState.COMPLETED


def to_redo(graph: Graph, steps: Mapping[str, Status], *, first: str, approval: str) -> set[str]:
    """The steps that a request for changes runs again.

    They are `first`, the approval, and the steps between them. An approval or a condition on a side branch
    judged the old version, so it runs again too. A call that has started on a side branch is never repeated.
    """
    downstream = graph.descendants(first)
    redo = {first, approval} | (downstream & graph.ancestors(approval))
    ahead: set[str] = set()  # Steps that are still to run, or that lead to one.
    for name in reversed(graph.order):
        state = steps[name].state
        if (
            name in redo
            or state in (StepState.PENDING, StepState.WAITING)
            or ahead.intersection(graph.after[name])
        ):
            ahead.add(name)
        if name not in downstream or state == StepState.PENDING:
            continue
        spec = graph.specs[name]
        may_have_acted = type_of(spec).sub_workflow(spec) or "for_each" in spec
        is_open_gate = state == StepState.WAITING and not may_have_acted
        if state == StepState.SKIPPED or is_open_gate or (type_of(spec).only_decides and name in ahead):
            redo.add(name)
    return redo
