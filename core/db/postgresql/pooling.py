"""Which pooled connection comes next, and whether it still works."""

import select
import threading
import time
from collections.abc import Callable
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus

TRUSTED_SECONDS = 10
USES_BETWEEN_PLANS = 250


class Spare:
    """Keeps the connection that was used last out of the pool, for the next thread that needs one.

    The pool would hand out the one that has been idle longest, whose plans and caches are the coldest.
    """

    def __init__(self, pool: Any) -> None:
        self._pool = pool
        self._lock = threading.Lock()
        self._kept: Any = None
        self._threads_at_pool = 0

    def take(self, from_pool: Callable[[], Any]) -> Any:
        while not _is_alive(connection := self._take_any(from_pool)):
            connection.close()
            self._pool.putconn(connection)  # The pool replaces it.
        return connection

    def give_back(self, connection: Any) -> None:
        # The pool rolls back what is unfinished, and must see each one now and then to retire the old.
        is_idle = connection.pgconn.transaction_status == TransactionStatus.IDLE
        with self._lock:
            if is_idle and connection.uses % USES_BETWEEN_PLANS and not self._is_wanted_by_pool():
                connection, self._kept = self._kept, connection
        if connection:
            self._pool.putconn(connection)

    def close(self) -> None:
        """Call it once the pool is closed."""
        with self._lock:
            connection, self._kept = self._kept, None
        if connection:
            self._pool.putconn(connection)

    def _is_wanted_by_pool(self) -> bool:
        return self._threads_at_pool > 0 or self._pool.closed

    def _take_any(self, from_pool: Callable[[], Any]) -> Any:
        with self._lock:
            connection, self._kept = self._kept, None
            if connection:
                return connection
            self._threads_at_pool += 1
        try:
            return from_pool()
        finally:
            with self._lock:
                self._threads_at_pool -= 1


def _is_alive(connection: Any) -> bool:
    """CONN_HEALTH_CHECKS would ask each time. A server that hangs up makes the socket readable."""
    is_recent = time.monotonic() - vars(connection).get("checked_at", 0) < TRUSTED_SECONDS
    connection.uses = vars(connection).get("uses", 0) + 1
    try:
        if connection.uses % USES_BETWEEN_PLANS == 0:
            # A plan made for a tiny table reads all of it, and PostgreSQL would keep that plan as it grows.
            connection.execute("DISCARD PLANS")
        elif not is_recent or _is_readable(connection):
            connection.execute("")
            connection.checked_at = time.monotonic()
    except psycopg.Error:
        return False
    return True


def _is_readable(connection: Any) -> bool:
    if not hasattr(select, "poll"):
        return True  # On Windows.
    sockets = select.poll()
    sockets.register(connection, select.POLLIN)
    return bool(sockets.poll(0))
