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
from uuid import UUID, uuid4

import psycopg
from django.apps import apps
from django.db import close_old_connections, connection, transaction

from core.db.statements import Statement
from core.db.transactions import write_later

logger = logging.getLogger(__name__)

CHANNEL = "secondkey"
POLL_SECONDS = 1
POLL_BATCH = 900
NOTIFY_BATCH = 200  # A notification holds 8,000 bytes.
REMEMBERED = 1000
THIS_PROCESS = uuid4().hex
NOTIFY = Statement(f"SELECT pg_notify('{CHANNEL}', %s)")


def announce(row_id: UUID, *, row: Any = None) -> None:
    """Wake whoever waits on this row, once the current transaction has committed.

    Waiters in this process get a copy of `row`, and need not read it. It must be just as it is saved.
    """
    write_later(_send_after_commit, (row_id, row))


def _send_after_commit(announced: list[tuple[UUID, Any]]) -> None:
    def send() -> None:
        unique = list(rows := dict(announced))
        for row_id, row in rows.items():
            hub.wake_from_thread(row_id, row)
        # After the commit, because NOTIFY inside one makes all commits queue for a global lock.
        for start in range(0, len(unique) if connection.vendor == "postgresql" else 0, NOTIFY_BATCH):
            NOTIFY.run(
                connection, [" ".join([THIS_PROCESS, *map(str, unique[start : start + NOTIFY_BATCH])])]
            )

    transaction.on_commit(send, robust=True)


class Waiter(asyncio.Event):
    """`seen` is the model's label and the revision that the waiter last read."""

    def __init__(self, seen: tuple[str, int]) -> None:
        super().__init__()
        self.seen = seen
        self.row: Any = None  # As it was committed, if the wake-up brought it.


class Hub:
    def __init__(self) -> None:
        self.closing = False
        self._waiters: defaultdict[UUID, set[Waiter]] = defaultdict(set)
        self._waiting_threads: dict[UUID, threading.Event] = {}
        self._recent: deque[tuple[int, UUID]] = deque(maxlen=REMEMBERED)
        self._ticks = count()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._tasks: list[asyncio.Task[None]] = []

    def start(self, executor: Executor) -> None:
        self._loop = asyncio.get_running_loop()
        self._tasks.append(asyncio.create_task(self._poll(executor)))
        if connection.vendor == "postgresql":
            self._tasks.append(asyncio.create_task(self._listen()))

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

    def wait_in_thread(self, row_id: UUID, seconds: float, *, since: int) -> bool:
        """Say whether the row changed in time. Only one thread can wait on a row."""
        changed = threading.Event()
        if self._waiting_threads.setdefault(row_id, changed) is not changed:
            return False
        try:
            return self._has_changed(row_id, since) or changed.wait(seconds)
        finally:
            del self._waiting_threads[row_id]

    def wake_from_thread(self, row_id: UUID, row: Any = None) -> None:
        self._note_change(row_id)
        if self._loop and not self.closing and row_id in self._waiters:
            self._loop.call_soon_threadsafe(self._wake, row_id, copy(row))

    def _note_change(self, row_id: UUID) -> None:
        self._recent.append((self.now(), row_id))
        if changed := self._waiting_threads.get(row_id):
            changed.set()

    def _has_changed(self, row_id: UUID, since: int) -> bool:
        lately = takewhile(lambda change: change[0] > since, reversed(self._recent.copy()))
        return any(changed == row_id for _, changed in lately)

    def _wake(self, row_id: UUID, row: Any = None) -> None:
        for waiter in self._waiters.get(row_id, ()):
            waiter.row = row if row and row.revision > waiter.seen[1] else None
            waiter.set()

    def _take_notice(self, sender: str, *row_ids: str) -> None:
        for row_id in map(UUID, row_ids if sender != THIS_PROCESS else ()):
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

    async def _listen(self) -> None:
        parameters = connection.get_connection_params()
        del parameters["cursor_factory"], parameters["context"]
        while True:
            try:
                async with await psycopg.AsyncConnection.connect(**parameters, autocommit=True) as listener:
                    await listener.execute(f"LISTEN {CHANNEL}")
                    async for notice in listener.notifies():
                        with suppress(ValueError):
                            self._take_notice(*notice.payload.split(" "))
            except psycopg.Error as error:
                logger.warning("Not listening to PostgreSQL; polling meanwhile: %s", error)
                await asyncio.sleep(2)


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
