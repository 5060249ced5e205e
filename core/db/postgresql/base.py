"""Django's PostgreSQL backend, with prepared statements and a cheaper check of pooled connections."""

import select
import time
from collections.abc import Sequence
from typing import Any

import psycopg
from django.db import NotSupportedError, OperationalError
from django.db.backends.postgresql import base
from django.db.backends.utils import CursorWrapper
from psycopg.pq import Format, TransactionStatus

from core.db import patience

TRUSTED_SECONDS = 10
USES_BETWEEN_PLANS = 250
MOST_CURSORS = 100  # As many as psycopg keeps prepared.
TIMESTAMP = psycopg.adapters.types["timestamptz"].oid
QUICK_TIME_LOADER: Any = psycopg.adapters.get_loader(TIMESTAMP, Format.TEXT)


class KeptCursor(psycopg.RawCursor):
    """It sends no BEGIN for a statement that would do the same without one. That also saves the COMMIT."""

    needs_transaction = True

    def execute(self, *args: Any, **kwargs: Any) -> Any:
        connection = self.connection
        if self.needs_transaction or connection.autocommit or _has_begun(connection):
            return super().execute(*args, **kwargs)
        connection.autocommit = True
        try:
            return super().execute(*args, **kwargs)
        finally:
            if not _has_begun(connection):  # Otherwise it is broken.
                connection.autocommit = False


class DatabaseWrapper(base.DatabaseWrapper):
    pool: Any

    def run_prepared(self, sql: str, parameters: Sequence[Any], needs_transaction: bool) -> CursorWrapper:
        cursor = self._kept_cursor(sql)
        cursor.cursor.needs_transaction = needs_transaction
        try:
            cursor.execute(sql, parameters)
        except NotSupportedError as error:
            # A migration has changed a column's type. After a rollback, psycopg prepares everything anew.
            if _has_begun(self.connection):
                raise OperationalError(error) from error
            with self.wrap_database_errors, self.connection.transaction(force_rollback=True):
                pass
            cursor.execute(sql, parameters)
        return cursor

    def _kept_cursor(self, sql: str) -> CursorWrapper:
        """Django's own put the values into the SQL. One that is kept also remembers its columns' types."""
        if self.connection is None:
            self.ensure_connection()
        kept = vars(self.connection).setdefault("kept_cursors", {})
        if sql not in kept:
            if len(kept) >= MOST_CURSORS:
                del kept[next(iter(kept))]
            kept[sql] = cursor = KeptCursor(self.connection)
            # Django's loader is written in Python. The connection's time zone is UTC, so both give the same.
            cursor.adapters.register_loader(TIMESTAMP, QUICK_TIME_LOADER)
        return self._prepare_cursor(kept[sql])  # type: ignore[attr-defined]

    def _configure_connection(self, connection: Any) -> bool:
        # PostgreSQL overrates the inbox's subqueries, and would spend seconds on compiling them.
        connection.execute("SET jit = off")
        # Or it would plan each prepared statement afresh for its first five runs on each connection.
        connection.execute("SET plan_cache_mode = force_generic_plan")
        # Or a frozen or cut-off process would keep its locks, and others would queue behind it for good.
        connection.execute("SET idle_in_transaction_session_timeout = '30s'")
        connection.execute(f"SET lock_timeout = '{patience.USUAL}'")
        super()._configure_connection(connection)  # type: ignore[misc]
        return True

    def get_new_connection(self, conn_params: Any) -> Any:
        while True:
            connection = super().get_new_connection(conn_params)
            if not self.pool or _is_alive(connection):
                return connection
            connection.close()
            self.pool.putconn(connection)  # The pool replaces it.


def _has_begun(connection: Any) -> bool:
    return connection.pgconn.transaction_status != TransactionStatus.IDLE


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
