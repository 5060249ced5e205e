"""The counts that a step with `for_each` keeps of its items, so that moving one never reads the others."""

from collections.abc import Mapping

from workflows.states import Place, StepState

FAILURES = [StepState.FAILED, StepState.REJECTED, StepState.EXPIRED, StepState.CANCELLED]
IN_ORDER_SHOWN = dict.fromkeys([StepState.SUCCEEDED, *FAILURES, *reversed(StepState)])


class Tally:
    """How many items are in each state, and how many want or have taken a place."""

    def __init__(self, counts: Mapping[str, int] | None) -> None:
        self.counts = counts or {}

    def of(self, *keys: str) -> int:
        return sum(self.counts.get(key, 0) for key in keys)

    def moved(self, count: int, was: str | None, now: str | None) -> dict[str, int]:
        """The counts after this many items have gone from one key to another."""
        counts = dict(self.counts)
        for key, change in [(was, -count), (now, count)]:
            if key:
                counts[str(key)] = self.of(key) + change
        return counts

    @property
    def by_state(self) -> dict[str, int]:
        return {state.value: self.of(state) for state in IN_ORDER_SHOWN if self.of(state)}

    @property
    def labelled(self) -> list[tuple[str, str, int]]:
        return [(state, StepState(state).label.lower(), count) for state, count in self.by_state.items()]

    @property
    def size(self) -> int:
        return self.of(*StepState)

    @property
    def failures(self) -> int:
        return self.of(*FAILURES)

    @property
    def ended(self) -> int:
        return self.of(StepState.SUCCEEDED, *FAILURES)

    @property
    def state(self) -> StepState | None:
        """The state of the step as a whole, or None once every item has ended."""
        if self.of(StepState.UNKNOWN, StepState.BLOCKED):
            return StepState.BLOCKED
        if self.of(StepState.QUEUED, StepState.RUNNING, Place.WANTED):
            return StepState.RUNNING
        return StepState.WAITING if self.of(StepState.WAITING) else None
