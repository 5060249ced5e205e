"""Tells long polls that a row has changed. A waiter holds no thread and no connection.

A wake-up may be lost or spurious: waiters always look at the row again, and a slow poll of
revisions stands behind the fast paths.
"""

import asyncio
import logging
import threading
from collections import defaultdict, deque
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from copy import copy
from itertools import count, takewhile
from typing import Any
from uuid import UUID

from django.apps import apps
from django.db import close_old_connections, connection, transaction

from core.db.postgresql.channel import Channel
from core.db.transactions import write_later

logger = logging.getLogger(__name__)

POLL_SECONDS = 1
POLL_BATCH = 900
REMEMBERED = 1000
EARLY = "~"  # Before an id, in a notice that `wake_early` sent.


def announce(row_id: UUID, *, row: Any = None) -> None:
    """Wake whoever waits on this row, once the current transaction has committed.

    Waiters in this process get a copy of `row`, and need not read it. It must be just as it is saved.
    """
    write_later(_send_after_commit, (row_id, row))


def _send_after_commit(announced: list[tuple[UUID, Any]]) -> None:
    transaction.on_commit(lambda: hub.publish(dict(announced)), robust=True)


class Waiter(asyncio.Event):
    """`seen` is the model's label and the revision that the waiter last read."""

    def __init__(self, seen: tuple[str, int]) -> None:
        super().__init__()
        self.seen = seen
        self.row: Any = None  # As it was committed, if the wake-up brought it.
        self.is_early = False  # The change has not been committed yet.


class ThreadWaiter(threading.Event):
    row: Any = None  # As for a `Waiter`.


class Hub:
    def __init__(self) -> None:
        self.closing = False
        self._waiters: defaultdict[UUID, set[Waiter]] = defaultdict(set)
        self._waiting_threads: dict[UUID, ThreadWaiter] = {}
        self._recent: deque[tuple[int, UUID]] = deque(maxlen=REMEMBERED)
        self._ticks = count()
        self._channel = Channel(self._take_notice)
        self._loop: asyncio.AbstractEventLoop | None = None
        self._tasks: list[asyncio.Task[None]] = []

    def start(self, executor: Executor) -> None:
        self._loop = asyncio.get_running_loop()
        self._tasks.append(asyncio.create_task(self._poll(executor)))
        if connection.vendor == "postgresql":
            self._tasks.append(asyncio.create_task(self._channel.listen()))

    def close(self) -> None:
        """Let every long poll answer now. Safe in a signal handler."""
        self.closing = True
        if self._loop:
            self._loop.call_soon_threadsafe(self._release_all)

    def now(self) -> int:
        """Take this before reading a row, and give it to `watch`, so that no change between is missed."""
        return next(self._ticks)

    @contextmanager
    def watch(self, row_id: UUID, seen: tuple[str, int], *, since: int) -> Iterator[Waiter]:
        self._waiters[row_id].add(waiter := Waiter(seen))
        if self.closing or self._has_changed(row_id, since):
            waiter.set()
        try:
            yield waiter
        finally:
            self._waiters[row_id].discard(waiter)
            if not self._waiters[row_id]:
                del self._waiters[row_id]

    @contextmanager
    def watch_for_thread(self, row_id: UUID, *, since: int) -> Iterator[ThreadWaiter]:
        """Only one thread can wait on a row. Any other is woken at once."""
        is_first = self._waiting_threads.setdefault(row_id, waiter := ThreadWaiter()) is waiter
        if not is_first or self._has_changed(row_id, since):
            waiter.set()
        try:
            yield waiter
        finally:
            if is_first:
                del self._waiting_threads[row_id]

    def publish(self, rows: dict[UUID, Any]) -> None:
        """From any thread, after the commit."""
        for row_id, row in rows.items():
            self._note_change(row_id, row)
            if self._loop and not self.closing and row_id in self._waiters:
                self._loop.call_soon_threadsafe(self._wake, row_id, copy(row))
        self._channel.send([str(row_id) for row_id in rows])

    def wake_early(self, row_id: UUID) -> None:
        """From a transaction that will probably change this row. Its waiter gets ready meanwhile."""
        if self._loop and not self.closing and row_id in self._waiters:
            self._loop.call_soon_threadsafe(self._wake_early, row_id)
        else:
            self._channel.send_without_waiting([f"{EARLY}{row_id}"])

    def _note_change(self, row_id: UUID, row: Any = None) -> None:
        self._recent.append((self.now(), row_id))
        if changed := self._waiting_threads.get(row_id):
            changed.row = copy(row)
            changed.set()

    def _has_changed(self, row_id: UUID, since: int) -> bool:
        lately = takewhile(lambda change: change[0] > since, reversed(self._recent.copy()))
        return any(changed == row_id for _, changed in lately)

    def _wake(self, row_id: UUID, row: Any = None) -> None:
        for waiter in self._waiters.get(row_id, ()):
            waiter.row = row if row and row.revision > waiter.seen[1] else None
            waiter.is_early = False
            waiter.set()

    def _wake_early(self, row_id: UUID) -> None:
        waiter = next(iter(self._waiters.get(row_id, ())), None)
        # It will hold a thread until the commit, which only a quiet process can afford.
        if waiter and not (waiter.is_set() or self._waiting_threads):
            waiter.is_early = True
            waiter.set()

    def _take_notice(self, word: str) -> None:
        with suppress(ValueError):
            row_id = UUID(word.removeprefix(EARLY))
            if word.startswith(EARLY):
                self._wake_early(row_id)
            else:
                self._note_change(row_id)
                self._wake(row_id)

    def _release_all(self) -> None:
        for task in self._tasks:
            task.cancel()
        for row_id in self._waiters:
            self._wake(row_id)

    async def _poll(self, executor: Executor) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            seen = [(row, *w.seen) for row, waiters in self._waiters.items() for w in waiters]
            if not seen:
                continue
            try:
                changed = await asyncio.get_running_loop().run_in_executor(executor, _changed, seen)
            except Exception as error:
                logger.warning("Could not poll for changes: %s", error)
                continue
            for row_id in changed:
                self._wake(row_id)


def _changed(seen: list[tuple[UUID, str, int]]) -> set[UUID]:
    revisions: dict[UUID, int] = {}
    try:
        for label in {label for _, label, _ in seen}:
            ids = list({row_id for row_id, of, _ in seen if of == label})
            for start in range(0, len(ids), POLL_BATCH):
                rows = apps.get_model(label).objects.filter(pk__in=ids[start : start + POLL_BATCH])
                revisions.update(rows.order_by().values_list("pk", "revision"))
    finally:
        close_old_connections()
    return {row_id for row_id, _, revision in seen if revisions.get(row_id) != revision}


hub = Hub()
