"""Transactions that save their small, repeated writes for the end, to make one of each kind."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from django.db import transaction

T = TypeVar("T")

_gathered: ContextVar[dict[Callable[[Any], None], list[Any]] | None] = ContextVar("gathered", default=None)
_memo: ContextVar[dict[str, Any] | None] = ContextVar("memo", default=None)


@contextmanager
def atomic() -> Iterator[None]:
    """Django's `atomic`. Use no other, or a gathered write could outlive the savepoint that it belongs to."""
    flush()
    if _gathered.get() is not None:
        memo().clear()  # The inner block may change what the outer one has read.
    with transaction.atomic(), memo_scope():  # noqa: TID251
        token = _gathered.set({})
        try:
            yield
            if not transaction.get_rollback():
                flush()
        finally:
            _gathered.reset(token)  # Before the callbacks of on_commit run.


def gather(write: Callable[[list[T]], None], item: T) -> None:
    """`write` gets all its items, in order, as the block's last act. Outside of one, it gets this one now."""
    if (gathered := _gathered.get()) is None:
        write([item])
    else:
        gathered.setdefault(write, []).append(item)


def flush() -> None:
    gathered = _gathered.get()
    while gathered:
        write = next(iter(gathered))
        write(gathered.pop(write))


@contextmanager
def memo_scope() -> Iterator[None]:
    token = _memo.set({})
    try:
        yield
    finally:
        _memo.reset(token)


def memo() -> dict[str, Any]:
    """For values that are read once in each transaction or API request. Elsewhere it keeps nothing."""
    return {} if (kept := _memo.get()) is None else kept
