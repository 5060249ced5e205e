"""Transactions that leave their writes to the end, so that each row is written once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections, transaction

from core.db import patience, turns

T = TypeVar("T")
Write = Callable[[list[Any]], None]


class _Block:
    """What one `atomic` block has yet to do."""

    def __init__(self, *, is_outermost: bool) -> None:
        self.is_outermost = is_outermost
        self.last_items: list[Any] | None = None
        self.actions: list[Callable[[], object]] = []
        self.writes: dict[tuple[Write, str], list[Any]] = {}

    def finish(self) -> None:
        while self.actions:
            self.actions.pop(0)()
        self.flush(is_ending=True)

    def flush(self, sql: str | None = None, *, is_ending: bool = False) -> None:
        """Make the writes to the tables that `sql` names, or else all of them."""
        while keys := [key for key in self.writes if sql is None or (key[1] and key[1] in sql)]:
            write = min(keys, key=lambda key: bool(key[1]))[0]  # Rows go last, since the others can add some.
            items = [item for key in keys if key[0] is write for item in self.writes.pop(key)]
            if is_ending and not self.writes:
                self.last_items = items
            write(items)

    def __call__(self, execute: Callable[..., Any], sql: str, *rest: Any) -> Any:
        """Runs before each statement, so that none misses a write that was left for later."""
        if self.writes:
            self.flush(sql)
        return execute(sql, *rest)


_block: ContextVar[_Block | None] = ContextVar("block", default=None)
_memo: ContextVar[dict[str, Any] | None] = ContextVar("memo", default=None)


@contextmanager
def atomic() -> Iterator[None]:
    """Django's `atomic`. Use no other, or a write could outlive the savepoint that it belongs to."""
    if outer := _block.get():
        outer.flush()
        memo().clear()  # The inner block may change what the outer one has read.
    database = connections[DEFAULT_DB_ALIAS]
    block = _Block(is_outermost=not database.in_atomic_block)
    with turns.writing(), transaction.atomic(), memo_scope(), database.execute_wrapper(block):  # noqa: TID251
        token = _block.set(block)
        try:
            with patience.limited():
                yield
                if not transaction.get_rollback():
                    block.finish()
        finally:
            _block.reset(token)  # Before the callbacks of on_commit run.


def is_in_block() -> bool:
    return _block.get() is not None


def is_last_write(items: list[Any]) -> bool:
    """For a function given to `write_later`: whether nothing but the commit comes after these items."""
    block = _block.get()
    return block is not None and block.is_outermost and block.last_items is items


def write_later(write: Callable[[list[T]], None], item: T, *, table: str = "") -> None:
    """Call `write` once, with all its items in order, at the end of the block. Outside one, call it now.

    If a statement names `table` before then, `write` is called just before that statement.
    """
    if block := _block.get():
        block.writes.setdefault((write, table and f'"{table}"'), []).append(item)
    else:
        write([item])


def before_commit(action: Callable[[], object]) -> None:
    """Run this at the end of the block, before its last writes."""
    block = _block.get()
    if block is None:
        raise transaction.TransactionManagementError("before_commit needs a transaction.")
    block.actions.append(action)


def flush(table: str | None = None) -> None:
    """Make the writes that were left for later: those to one table, or all."""
    if block := _block.get():
        block.flush(table and f'"{table}"')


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
