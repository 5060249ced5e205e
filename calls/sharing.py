"""Sharing one worker's threads between the tools that it calls."""

import threading
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

# A transaction that rolls back never gives its slot back, so an unused slot lapses.
RESERVED_SECONDS = 2


class Lane(NamedTuple):
    """The due calls of one caller to one target."""

    target: str
    caller: str
    size: int
    oldest: datetime


@dataclass(eq=False)
class Slot:
    target: str
    lapses_at: float


class Slots:
    """A target gets another slot only while it holds fewer than are free.

    So one target can hold half of the slots, a second a quarter, and so on. Slow tools leave room for others.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self.waiting: Collection[str] = ()  # The targets that had due calls at the last look.
        self._taken: list[Slot] = []
        self._last_served: dict[tuple[str, str], float] = {}
        self._lock = threading.Lock()

    @property
    def in_use(self) -> bool:
        return bool(self._taken)

    def reserve(self, target: str) -> Slot | None:
        with self._lock:
            now = time.monotonic()
            self._taken = [slot for slot in self._taken if slot.lapses_at > now]
            if self._held_by(target) >= self.size - len(self._taken):
                return None
            self._taken.append(slot := Slot(target, now + RESERVED_SECONDS))
            return slot

    def occupy(self, slot: Slot) -> None:
        with self._lock:
            slot.lapses_at = float("inf")
            if slot not in self._taken:
                self._taken.append(slot)

    def release(self, slot: Slot) -> None:
        with self._lock:
            self._taken = [each for each in self._taken if each is not slot]

    def in_turn(self, lanes: Iterable[Lane]) -> list[Lane]:
        """The target with the fewest calls under way comes first, then the caller who has waited longest."""
        served = {lane[:2]: self._last_served.get(lane[:2], 0) for lane in lanes}
        self._last_served, self.waiting = served, {target for target, _ in served}
        return sorted(lanes, key=lambda lane: (self._held_by(lane.target), served[lane[:2]], lane.oldest))

    def note_served(self, lane: Lane) -> None:
        self._last_served[lane[:2]] = time.monotonic()

    def _held_by(self, target: str) -> int:
        return sum(slot.target == target for slot in self._taken)
