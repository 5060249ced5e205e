"""PostgreSQL's LISTEN and NOTIFY, on one connection of the event loop."""

import asyncio
import logging
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from uuid import uuid4

import psycopg
from django.db import connection
from psycopg.pq import ExecStatus, TransactionStatus
from psycopg.pq.abc import PGconn

from core.db.statements import Statement

logger = logging.getLogger(__name__)

NAME = "secondkey"
WORDS_AT_ONCE = 200  # A notification holds 8,000 bytes.
MOST_UNSENT = 10_000
CHECK_SECONDS, ANSWER_SECONDS = 1, 5
NOTIFY = Statement(f"SELECT pg_notify('{NAME}', %s)")


class Channel:
    """Carries short words, such as ids, to the other processes. Any of them can be lost.

    Send outside a transaction, or after it: NOTIFY inside one makes all commits queue for a global lock.
    """

    def __init__(self, receive: Callable[[str], None]) -> None:
        self._receive, self._sender = receive, uuid4().hex
        self._lock = threading.Lock()
        self._listener: PGconn | None = None
        self._unsent: deque[str] = deque(maxlen=MOST_UNSENT)
        self._sent_at = 0.0

    def send(self, words: Sequence[str]) -> None:
        """A process that does not listen, such as a worker, uses the thread's own connection."""
        if connection.vendor == "postgresql" and not self.send_without_waiting(words):
            for start in range(0, len(words), WORDS_AT_ONCE):
                NOTIFY.run(connection, [self._payload(words[start : start + WORDS_AT_ONCE])])

    def send_without_waiting(self, words: Sequence[str]) -> bool:
        """From any thread. False if this process is not listening."""
        with self._lock, suppress(psycopg.Error):
            if self._listener:
                self._unsent.extend(words)
                self._send_next(self._listener)
                return True
        return False

    async def listen(self) -> None:
        parameters = connection.get_connection_params()
        del parameters["cursor_factory"], parameters["context"]
        while True:
            try:
                listener = await psycopg.AsyncConnection.connect(**parameters, autocommit=True)
                try:
                    await listener.execute(f"LISTEN {NAME}")
                    await self._serve(listener.pgconn)
                finally:
                    await listener.close()  # `async with` would first try a rollback.
            except (psycopg.Error, OSError) as error:
                logger.warning("Not listening to PostgreSQL; polling meanwhile: %s", error)
                await asyncio.sleep(2)

    async def _serve(self, listener: PGconn) -> None:
        """Until the connection fails."""
        loop = asyncio.get_running_loop()
        failures: list[psycopg.Error] = []

        def read() -> None:
            try:
                with self._lock:
                    words = list(self._read(listener))
            except psycopg.Error as error:
                loop.remove_reader(watched)
                failures.append(error)
            else:
                for word in words:
                    self._receive(word)

        # A copy, because libpq closes its own when the connection is lost, perhaps on another thread.
        with socket.socket(fileno=socket.dup(listener.socket)) as watched:
            loop.add_reader(watched, read)
            self._listener = listener
            try:
                while not failures:
                    await asyncio.sleep(CHECK_SECONDS)
                    read()  # After a reset, uvloop calls a reader only once more.
                raise failures[0]
            finally:
                loop.remove_reader(watched)
                with self._lock:
                    self._listener = None

    def _read(self, listener: PGconn) -> Iterator[str]:
        listener.consume_input()
        while not listener.is_busy() and (result := listener.get_result()):
            if result.status != ExecStatus.TUPLES_OK:
                raise psycopg.errors.error_from_result(result)
        while notice := listener.notifies():
            sender, *words = notice.extra.decode(errors="replace").split(" ")
            yield from words if sender != self._sender else ()
        self._send_next(listener)
        if _is_sending(listener) and time.monotonic() - self._sent_at > ANSWER_SECONDS:
            raise psycopg.OperationalError(f"It has not answered for {ANSWER_SECONDS} seconds.")

    def _send_next(self, listener: PGconn) -> None:
        """One at a time, so that it fits in the socket's buffer. Words that come meanwhile share the next."""
        if self._unsent and not _is_sending(listener):
            words = [self._unsent.popleft() for _ in range(min(len(self._unsent), WORDS_AT_ONCE))]
            listener.send_query_params(NOTIFY.numbered.encode(), [self._payload(words).encode()])
            self._sent_at = time.monotonic()

    def _payload(self, words: Sequence[str]) -> str:
        return " ".join([self._sender, *words])


def _is_sending(listener: PGconn) -> bool:
    return listener.transaction_status == TransactionStatus.ACTIVE
