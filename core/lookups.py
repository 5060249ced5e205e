"""Slow reads from outside that a transaction turns out to need, such as a call's facts.

The transaction asks for a `result`. The first time, that raises `Needed`. Whoever opened the transaction then
makes the lookup while holding no lock, and runs the transaction again. So permission is checked before a
source is asked, and again once it has answered.

The call executor does this on a worker, and `core.api.lookups` without holding a web thread. Anywhere else,
`retrying` does it in place.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from core import jobs

P = ParamSpec("P")
T = TypeVar("T")

_results: ContextVar[dict[str, Any] | None] = ContextVar("lookups", default=None)


class Needed(Exception):
    """`work` touches none of our tables, has a time limit of its own, and returns its errors."""

    def __init__(self, key: str, work: Callable[[], Any]) -> None:
        super().__init__(key)
        self.key, self.work = key, work


def result(key: str, work: Callable[[], T]) -> T:
    """What `work` returned. `key` must differ whenever it would ask something else."""
    known = _results.get() or {}
    if key not in known:
        raise Needed(key, work)
    return known[key]


@contextmanager
def knowing(results: dict[str, Any]) -> Iterator[None]:
    """For a caller that handles `Needed` itself."""
    token = _results.set(results)
    try:
        yield
    finally:
        _results.reset(token)


def retrying(service: Callable[P, T]) -> Callable[P, T]:
    """For a service that opens its own transaction, and commits nothing of its own before it asks."""

    @wraps(service)
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        if _results.get() is not None:
            return service(*args, **kwargs)
        results: dict[str, Any] = {}
        while True:
            try:
                with knowing(results):
                    return service(*args, **kwargs)
            except Needed as needed:
                jobs.release_connection()
                results[needed.key] = needed.work()

    return run
