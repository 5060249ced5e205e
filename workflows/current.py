"""A run's steps as one transaction holds them. In a long workflow, moving one reads few others."""

from collections.abc import Callable, Iterator, Mapping
from typing import Generic, NamedTuple, TypeVar

MOST_READ_AT_ONCE = 30  # A workflow with more steps starts from their briefs.
MOST_READ_SINGLY = 10

S = TypeVar("S")


class Brief(NamedTuple):
    """As much of a step as the planner needs."""

    pk: int
    name: str
    state: str
    exit: str


class CurrentSteps(Mapping[str, S], Generic[S]):
    """By name, in the definition's order. Looking one up reads its row, if only its brief is held.

    `read` gives whole steps by their ids. To ask only for states, use `held`.
    """

    def __init__(self, held: dict[str, S | Brief], read: Callable[[list[int]], dict[int, S]]) -> None:
        self.held, self._read, self._reads = held, read, 0

    def __getitem__(self, name: str) -> S:
        if not isinstance(step := self.held[name], Brief):
            return step
        self._reads += 1
        wanted = [step] if self._reads <= MOST_READ_SINGLY else self.held.values()
        briefs = [each for each in wanted if isinstance(each, Brief)]
        found = self._read([brief.pk for brief in briefs])
        self.held.update({brief.name: found[brief.pk] for brief in briefs})
        return found[step.pk]

    def __iter__(self) -> Iterator[str]:
        return iter(self.held)

    def __len__(self) -> int:
        return len(self.held)
