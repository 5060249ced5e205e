from dataclasses import dataclass, field
from typing import Any, Literal, Self

from secondkey import values
from secondkey.base import SecondkeyError
from secondkey.review import Review

RunState = Literal["running", "waiting", "blocked", "completed", "rejected", "expired", "failed", "cancelled"]


@dataclass(frozen=True)
class Step:
    id: str
    type: str
    state: str
    output: Any
    error: str | None
    review_id: str | None


@dataclass(frozen=True)
class Run:
    """A workflow's run as the server last described it. `data` has every field."""

    id: str
    workflow: str
    state: RunState
    version: int = field(repr=False)
    revision: int = field(repr=False)
    url: str = field(repr=False)
    input: dict[str, Any] = field(repr=False)
    output: Any = field(repr=False)
    error: str | None = field(repr=False)
    steps: dict[str, Step] = field(repr=False)
    data: dict[str, Any] = field(repr=False)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        plain = values.plain(data)
        steps = (Step(**{name: step[name] for name in Step.__annotations__}) for step in plain["steps"])
        plain["steps"] = {step.id: step for step in steps}
        return cls(**{name: plain[name] for name in Run.__annotations__ if name != "data"}, data=data)

    @property
    def reviews(self) -> list[Review]:
        """Its pending reviews that you may see, with those of its sub-runs. An older server lists none."""
        return [Review.from_json(review) for review in self.data.get("reviews", [])]

    @property
    def has_ended(self) -> bool:
        return self.state not in ("running", "waiting", "blocked")

    def result(self) -> Any:
        """Its output, if it has completed."""
        if self.state != "completed":
            raise RunNotCompleted(self)
        return self.output


@dataclass(frozen=True)
class Signal:
    """A signal that the server has accepted."""

    id: str
    run_id: str
    name: str
    was_taken: bool  # False while it is kept for a step that is still to come.

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        return cls(data["id"], data["run_id"], data["name"], was_taken=data["taken_at"] is not None)


class RunNotCompleted(SecondkeyError):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.run = run

    def __str__(self) -> str:
        return f"The run of {self.run.workflow} is {self.run.state}. {self.run.error or ''}".strip()
