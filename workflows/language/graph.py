"""A definition's steps and the edges between them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import StrEnum
from graphlib import TopologicalSorter
from typing import Any

from django.utils.functional import cached_property

Spec = dict[str, Any]  # One step, as its definition has it.


class Exit(StrEnum):
    """How a step ended. This decides which of its edges the run follows."""

    NEXT = "next"
    TRUE = "if_true"
    FALSE = "if_false"
    REJECT = "on_reject"
    TIMEOUT = "on_timeout"
    ERROR = "on_error"


ORDINARY = frozenset({Exit.NEXT, Exit.TRUE, Exit.FALSE})
HANDLERS = (Exit.REJECT, Exit.TIMEOUT, Exit.ERROR)


def branches(spec: Spec) -> Iterator[tuple[Exit, str]]:
    for exit in (Exit.TRUE, Exit.FALSE, Exit.REJECT, Exit.ERROR):
        if exit in spec:
            yield exit, spec[exit]
    if isinstance(spec.get(Exit.TIMEOUT), dict):
        yield Exit.TIMEOUT, spec[Exit.TIMEOUT]["step"]


def dependencies(spec: Spec) -> list[str]:
    named = spec.get("depends_on", [])
    return [named] if isinstance(named, str) else named


class Graph:
    """`before[b][a]` holds the exits of a that lead to b. Edges to unknown steps are left out."""

    def __init__(self, steps: list[Spec]) -> None:
        self.specs = {spec["id"]: spec for spec in steps}
        self.names = {spec["output"]: spec["id"] for spec in steps if "output" in spec}
        self.names |= {name: name for name in self.specs}
        self.before: dict[str, dict[str, frozenset[Exit]]] = {name: {} for name in self.specs}
        for spec in steps:
            for exit, target in branches(spec):
                if target in self.specs:
                    self.before[target][spec["id"]] = self.before[target].get(spec["id"], frozenset()) | {
                        exit
                    }
        self.targets = {name for name, sources in self.before.items() if sources}
        for previous, spec in zip([None, *steps], steps, strict=False):
            follows = previous and "depends_on" not in spec and spec["id"] not in self.targets
            for source in [previous["id"]] if previous and follows else dependencies(spec):
                if source in self.specs:
                    self.before[spec["id"]].setdefault(source, ORDINARY)

    @cached_property
    def after(self) -> dict[str, list[str]]:
        following: dict[str, list[str]] = defaultdict(list)
        for name, sources in self.before.items():
            for source in sources:
                following[source].append(name)
        return {name: following[name] for name in self.specs}

    @cached_property
    def depth(self) -> dict[str, int]:
        """The length of the longest path to each step. Raises graphlib.CycleError."""
        depth: dict[str, int] = {}
        for name in TopologicalSorter(self.before).static_order():
            depth[name] = max((depth[source] + 1 for source in self.before[name]), default=0)
        return depth

    @cached_property
    def order(self) -> list[str]:
        """Every step after its predecessors, and otherwise as listed."""
        return sorted(self.specs, key=self.depth.__getitem__)

    def ancestors(self, name: str) -> set[str]:
        return _reachable(name, self.before)

    def descendants(self, name: str) -> set[str]:
        return _reachable(name, self.after)

    def following(self, name: str, exit: Exit) -> list[str]:
        return [target for target in self.after[name] if exit in self.before[target][name]]

    def handles(self, name: str, exit: Exit) -> bool:
        return bool(self.following(name, exit))


def _reachable(start: str, edges: dict[str, Any]) -> set[str]:
    found: set[str] = set()
    frontier: Iterable[str] = [start]
    while frontier := {other for name in frontier for other in edges[name]} - found:
        found.update(frontier)
    return found
