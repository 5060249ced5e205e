"""Reporting calls that ran without asking. A thread sends them, so that no call waits for the server."""

import os
import sys
import threading
from collections import deque
from collections.abc import Mapping
from datetime import UTC, datetime
from itertools import islice
from multiprocessing.util import Finalize
from typing import Any
from weakref import WeakSet

import httpx
from simplejson import RawJSON

from secondkey import protocol, values
from secondkey.errors import APIError

MAX_WAITING, MAX_WAITING_BYTES = 10_000, 32 * 2**20
MAX_BATCH, MAX_BATCH_BYTES = 200, 2**19
GATHER_SECONDS, IDLE_SECONDS, RETRY_SECONDS, EXIT_SECONDS = 0.2, 30, 2, 3
REPORTED_OPTIONS = ("context", "reasoning", "on_behalf_of", "run_id", "node_id")

_observers: WeakSet["Observer"] = WeakSet()


class Observer:
    """`dropped` counts the calls whose reports this process gave up on."""

    dropped: int
    _changed: threading.Condition

    def __init__(self, url: str | None = None, key: str | None = None) -> None:
        self._url, self._key = url, key
        self.server_tools: frozenset[str] = frozenset()  # Those that the server has said it runs itself.
        self._reset()
        _observers.add(self)

    def record(self, tool: str, arguments: Mapping[str, Any], options: Mapping[str, Any]) -> None:
        """It neither waits nor raises."""
        try:
            report = _report(tool, arguments, options)
            if protocol.stand_in:
                protocol.stand_in(_request([report]))
            else:
                self._add(report)
        except Exception as error:
            self.drop(1, f"{type(error).__name__}: {error}")

    def flush(self, timeout: float = EXIT_SECONDS) -> bool:
        """Wait until no report is left to send, or an attempt fails. Return whether none is left."""
        with self._changed:
            failures = self._failures
            self._hurry.set()
            self._changed.wait_for(lambda: not self._waiting or self._failures > failures, timeout)
            return not self._waiting

    def drop(self, count: int, why: str) -> None:
        with self._changed:
            before, self.dropped = self.dropped, self.dropped + count
        if before.bit_length() < (before + count).bit_length():  # Less and less often.
            protocol.logger.warning("Observed calls that were dropped: %d. %s", before + count, why)

    def _reset(self) -> None:
        """Also in a forked child, which has no thread, and must leave its parent's reports alone."""
        self.dropped = self._bytes = self._failures = 0
        self._waiting: deque[str] = deque()
        self._changed, self._hurry = threading.Condition(), threading.Event()
        self._is_sending = False

    def _add(self, report: str) -> None:
        with self._changed:
            has_room = len(self._waiting) < MAX_WAITING and self._bytes + len(report) <= MAX_WAITING_BYTES
            if has_room:
                if not self._is_sending:
                    self._start()
                self._waiting.append(report)
                self._bytes += len(report)
                if len(self._waiting) == 1:
                    self._changed.notify_all()
        if not has_room:
            self.drop(1, "Too many reports wait for the server.")

    def _start(self) -> None:
        connection = protocol.Connection.of(self._url, self._key, 0, 0)
        # Unlike atexit, this also runs when a child of multiprocessing ends.
        at_exit = Finalize(None, self._finish, exitpriority=0)
        threading.Thread(target=self._work, args=(connection, at_exit), name="secondkey", daemon=True).start()
        self._is_sending = True

    def _finish(self) -> None:
        if not self.flush():
            with self._changed:
                self.dropped += len(self._waiting)
            protocol.logger.warning("Observed calls that were dropped: %d. The process ended.", self.dropped)

    def _work(self, connection: protocol.Connection, at_exit: Finalize) -> None:
        with httpx.Client(**connection.http_options()) as http:
            while self._has_work():
                self._hurry.wait(GATHER_SECONDS)
                while batch := self._next_batch():
                    self._hurry.clear()
                    self._send_or_pause(http, batch)
        at_exit.cancel()

    def _has_work(self) -> bool:
        with self._changed:
            self._is_sending = bool(self._changed.wait_for(lambda: self._waiting, IDLE_SECONDS))
            return self._is_sending

    def _next_batch(self) -> list[str]:
        batch, size = list[str](), 0
        with self._changed:
            for report in islice(self._waiting, MAX_BATCH):
                if (size := size + len(report)) > MAX_BATCH_BYTES and batch:
                    break
                batch.append(report)
        return batch

    def _send_or_pause(self, http: httpx.Client, batch: list[str]) -> None:
        try:
            self._send(http, batch)
        except (httpx.RequestError, protocol.Retry):
            with self._changed:
                self._failures += 1
                self._changed.notify_all()
            self._hurry.wait(RETRY_SECONDS)

    def _send(self, http: httpx.Client, batch: list[str]) -> None:
        """The batch is at the front of the queue, and stays there until the server has answered."""
        request = _request(batch)
        try:
            refused, server_tools = protocol.read(request, http.request(**request.http_options()))
        except APIError as error:
            if error.status == 413 and len(batch) > 1:
                self._send(http, batch[: len(batch) // 2])
                return self._send(http, batch[len(batch) // 2 :])
            refused, server_tools = [str(error)] * len(batch), []
        if refused:
            self.drop(len(refused), refused[0])
        for tool in set(server_tools) - self.server_tools:
            protocol.logger.warning("The server runs %s, so its stub is no longer observed.", tool)
        with self._changed:
            self.server_tools |= set(server_tools)
            self._bytes -= sum(len(self._waiting.popleft()) for _ in batch)
            self._changed.notify_all()
        return None


def checked_flag(observe: Any) -> bool:
    """A text such as "false", read from a variable, must not turn a gate off."""
    if not isinstance(observe, bool):
        raise TypeError(f"observe must be True or False, not {observe!r}.")
    return observe


def shown(value: Any) -> Any:
    """A value as a reviewer would see it. One with no JSON form, such as a file, is named by its type."""
    try:
        return values.to_json(value, "")
    except (TypeError, RecursionError):
        return f"<{type(value).__name__}>"


def _report(tool: str, arguments: Mapping[str, Any], options: Mapping[str, Any]) -> str:
    report = {name: shown(options[name]) for name in REPORTED_OPTIONS if name in options}
    report |= {
        "tool": tool,
        "arguments": {name: shown(value) for name, value in arguments.items()},
        "idempotency_key": protocol.new_id(),  # A batch that is sent again then counts once.
        "called_at": datetime.now(UTC).isoformat(),
    }
    return values.dumps(report)


def _request(reports: list[str]) -> protocol.Request[tuple[list[str], list[str]]]:
    def read(receipt: Any) -> tuple[list[str], list[str]]:
        return [each["problem"]["detail"] for each in receipt["refused"]], receipt["server_tools"]

    return protocol.Request("POST", "/observations", read, {"calls": list(map(RawJSON, reports))})


def _after_fork() -> None:
    for observer in _observers:
        observer._reset()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)
