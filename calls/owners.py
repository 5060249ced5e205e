"""What a call is made for: an agent's approved call, or a workflow's step. Each kind registers a class."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any, ClassVar, NamedTuple, Self

from calls.models import Call

NOT_IDEMPOTENT = "It is no longer declared idempotent."


def cannot_repeat(why: str) -> str:
    return f"An earlier attempt may have run, and no more can be made. {why}"


class Ready(NamedTuple):
    """A call that may start now."""

    run: Callable[[], Any]  # Touches none of our tables, since it runs with no connection.
    timeout: float
    idempotent: bool
    traceparent: str | None = None


class Delay(NamedTuple):
    """A call that must wait. With `is_stop`, lifting the stop switch makes it due at once."""

    is_stop: bool
    pause: timedelta | None = None


class Owner:
    """An instance exists only inside a transaction that holds its lock."""

    kind: ClassVar[str]

    def __init__(self, row: Any) -> None:
        self.row = row

    @classmethod
    def lock(cls, owner_id: str, *, skip_locked: bool = False) -> Self | None:
        """None if `skip_locked` is set and another transaction holds the lock."""
        raise NotImplementedError

    def start(self, call: Call) -> Ready | Delay | None:
        """Check that the call may go ahead now. None means that it never will, and that is on record.

        If it raises `lookups.Needed`, a worker makes that lookup and asks again. What it has changed stays.
        """
        raise NotImplementedError

    def retry(self, call: Call) -> float | None:
        """After an attempt that is safe to repeat: the seconds until the next, or None to give up."""
        raise NotImplementedError

    def failure_must_be_certain(self) -> bool:
        """Whether "failed" tells people that nothing happened. It is then untrue after an unclear attempt."""
        return True

    def holds_result(self) -> bool:
        """Whether a person must see what the call returned before anyone else does."""
        raise NotImplementedError

    def hold(self, outcome: dict[str, Any]) -> None:
        """In place of `succeed` or `fail`. `outcome` has either the `result` or the `error`."""
        raise NotImplementedError

    def succeed(self, result: Any) -> None:
        raise NotImplementedError

    def fail(self, error: str) -> None:
        raise NotImplementedError

    def mark_unknown(self, error: str) -> None:
        raise NotImplementedError


kinds: dict[str, type[Owner]] = {}


def register(owner: type[Owner]) -> type[Owner]:
    kinds[owner.kind] = owner
    return owner
