"""Laying a graph out in rows, top to bottom, for templates/workflows/graph.html to draw."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from core.display import one_line
from workflows.language.graph import ORDINARY, Exit, Graph
from workflows.models import Step
from workflows.steps import approval, describe, type_of

WIDTH, HEIGHT, GAP, ROW, LANE, MARGIN = 204, 56, 20, 100, 10, 8
LABELS = {
    Exit.TRUE: "yes",
    Exit.FALSE: "no",
    Exit.REJECT: "rejected",
    Exit.TIMEOUT: "timed out",
    Exit.ERROR: "failed",
}

Slot = tuple[str, str, int]  # A step, or the lane that one edge takes through one row.


class Node(NamedTuple):
    name: str
    x: int
    y: int
    title: str
    detail: str
    description: str
    is_gate: bool
    step: Step | None


class Edge(NamedTuple):
    path: str
    label: str
    x: int
    y: int
    style: str


class Drawing(NamedTuple):
    width: int
    height: int
    nodes: list[Node]
    edges: list[Edge]


def effort(graph: Graph) -> int:
    """Estimate the cost of drawing a graph, as the number of rows that its edges cross."""
    return sum(
        graph.depth[name] - graph.depth[source] for name in graph.specs for source in graph.before[name]
    )


def draw(graph: Graph, steps: Mapping[str, Step] | None = None) -> Drawing:
    routes = {
        (source, name): [_slot(graph, source), *_lanes(graph, source, name), _slot(graph, name)]
        for name in graph.order
        for source in graph.before[name]
    }
    centres = _centres(graph, list(routes.values()))
    nodes = [_node(graph, name, centres[_slot(graph, name)], steps) for name in graph.order]
    edges = [_edge(graph, route, centres, steps) for route in routes.values()]
    width = max(centres[slot] + _width(slot) // 2 for slot in centres) + MARGIN
    return Drawing(width, max(graph.depth.values()) * ROW + HEIGHT + 2 * MARGIN, nodes, edges)


def _slot(graph: Graph, name: str) -> Slot:
    return name, "", graph.depth[name]


def _lanes(graph: Graph, source: str, target: str) -> list[Slot]:
    # Long edges into one step share their lanes, so a common error handler costs one line.
    return [("", target, row) for row in range(graph.depth[source] + 1, graph.depth[target])]


def _width(slot: Slot) -> int:
    return WIDTH if slot[0] else LANE


def _centres(graph: Graph, routes: list[list[Slot]]) -> dict[Slot, int]:
    """Place each slot as close as possible to the middle of the slots that lead to it."""
    above: dict[Slot, set[Slot]] = {_slot(graph, name): set() for name in graph.order}
    for route in routes:
        for upper, lower in pairwise(route):
            above.setdefault(lower, set()).add(upper)
    rows = defaultdict(list)
    for slot in above:
        rows[slot[2]].append(slot)
    centres: dict[Slot, float] = {}
    for row in sorted(rows):
        wanted = {slot: fmean([centres[upper] for upper in above[slot]] or [0]) for slot in rows[row]}
        right = float("-inf")
        for slot in sorted(wanted, key=wanted.__getitem__):
            centres[slot] = max(wanted[slot], right + GAP + _width(slot) / 2)
            right = centres[slot] + _width(slot) / 2
        pushed = fmean([centres[slot] - wanted[slot] for slot in wanted if slot[0]])
        centres |= {slot: centres[slot] - pushed for slot in wanted}
    left = min(centre - _width(slot) / 2 for slot, centre in centres.items())
    return {slot: round(centre - left) + MARGIN for slot, centre in centres.items()}


def _node(graph: Graph, name: str, centre: int, steps: Mapping[str, Step] | None) -> Node:
    spec = graph.specs[name]
    step = steps[name] if steps else None
    description = describe(spec)
    if revise := approval.revision(spec):
        description += f", and can send it back to {revise['step']}"
    gated = type_of(spec).is_gated(spec)
    detail = (
        f"{step.get_state_display()} · {spec['type']}"
        if step
        else description.removeprefix("checks whether ")
    )
    if step and step.counts is not None:
        detail = f"{step.get_state_display()} · {step.tally.ended:,} of {step.tally.size:,}"
    elif not step and "for_each" in spec:
        detail = f"each: {detail}"
    detail = one_line(detail, 28)
    top = graph.depth[name] * ROW + MARGIN
    return Node(name, centre - WIDTH // 2, top, one_line(name, 24), detail, description, bool(gated), step)


def _edge(
    graph: Graph, route: list[Slot], centres: dict[Slot, int], steps: Mapping[str, Step] | None
) -> Edge:
    source, exits = route[0][0], graph.before[route[-1][0]][route[0][0]]
    path = f"M{centres[route[0]]} {route[0][2] * ROW + MARGIN + HEIGHT}"
    for upper, lower in pairwise(route):
        top = lower[2] * ROW + MARGIN
        middle = top - (ROW - HEIGHT) // 2
        path += f" C{centres[upper]} {middle} {centres[lower]} {middle - 8} {centres[lower]} {top - 6}"
        path += f" v{5 if lower[0] else HEIGHT + 6}"
    label = "" if exits == ORDINARY else ", ".join(text for exit, text in LABELS.items() if exit in exits)
    style = "" if steps is None else "taken" if steps[source].exit in exits else "untaken"
    x = (centres[route[0]] + 2 * centres[route[1]]) // 3
    return Edge(path, label, x, route[1][2] * ROW + MARGIN - (ROW - HEIGHT) // 2 + 2, style)
