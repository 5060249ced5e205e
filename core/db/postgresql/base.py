"""Django's PostgreSQL backend, with prepared statements and a cheaper use of the pool."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import psycopg
from django.db import NotSupportedError, OperationalError
from django.db.backends.postgresql import base, operations
from django.db.backends.utils import debug_transaction  # type: ignore[attr-defined]
from django.db.utils import DatabaseErrorWrapper
from django.utils.functional import cached_property

from core.db import patience
from core.db.postgresql.pooling import Spare
from core.db.postgresql.session import Session

_spares: dict[object, Spare] = {}  # By pool. Django has a DatabaseWrapper for each thread.


class _PreparedCursor(NamedTuple):
    """Enough of a cursor for Django to wrap, so that its hooks and its errors apply as to any statement."""

    session: Session
    in_transaction: bool

    def execute(self, sql: str, parameters: Sequence[Any]) -> list[Any]:
        return self.session.run(sql, parameters, in_transaction=self.in_transaction)


class _Errors(DatabaseErrorWrapper):
    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        # It is a lost connection like any other, but psycopg calls it an InternalError.
        is_cut_off = isinstance(error, psycopg.errors.IdleInTransactionSessionTimeout)
        super().__exit__(psycopg.OperationalError if is_cut_off else kind, error, traceback)


class DatabaseOperations(operations.DatabaseOperations):
    def last_executed_query(self, cursor: Any, sql: str, params: Any) -> Any:
        return (
            sql if isinstance(cursor, _PreparedCursor) else super().last_executed_query(cursor, sql, params)
        )


class DatabaseWrapper(base.DatabaseWrapper):
    ops_class = DatabaseOperations
    pool: Any
    _spare: Spare | None = None

    @cached_property
    def wrap_database_errors(self) -> DatabaseErrorWrapper:
        return _Errors(self)

    def run_prepared(self, sql: str, parameters: Sequence[Any], needs_transaction: bool) -> list[Any]:
        """A statement that does not need a transaction begins none, which saves a BEGIN and a COMMIT."""
        if self.connection is None:
            self.ensure_connection()
        session = self.connection.session
        in_transaction = needs_transaction and not self.autocommit
        cursor = self._prepare_cursor(_PreparedCursor(session, in_transaction))  # type: ignore[attr-defined]
        try:
            return cursor.execute(sql, parameters)
        except NotSupportedError as error:
            # A migration has changed a column's type. The session now prepares everything anew.
            if session.has_begun:
                raise OperationalError(error) from error
            return cursor.execute(sql, parameters)

    def _commit(self) -> None:
        if self.connection is not None:
            with debug_transaction(self, "COMMIT"), self.wrap_database_errors:
                self.connection.session.commit()

    def _configure_connection(self, connection: Any) -> bool:
        # After waiting for a lock, a transaction must see what its last holder wrote.
        connection.execute("SET default_transaction_isolation = 'read committed'")
        # PostgreSQL overrates the inbox's subqueries, and would spend seconds on compiling them.
        connection.execute("SET jit = off")
        # Or it would plan each prepared statement afresh for its first five runs on each connection.
        connection.execute("SET plan_cache_mode = force_generic_plan")
        # Or a frozen or cut-off process would keep its locks, and others would queue behind it for good.
        connection.execute("SET idle_in_transaction_session_timeout = '30s'")
        connection.execute(f"SET lock_timeout = '{patience.USUAL}'")
        super()._configure_connection(connection)  # type: ignore[misc]
        connection.session = Session(connection)
        return True

    def get_new_connection(self, conn_params: Any) -> Any:
        connect = partial(super().get_new_connection, conn_params)
        if not (pool := self.pool):
            return connect()
        self._spare = _spares.get(pool) or _spares.setdefault(pool, Spare(pool))
        return self._spare.take(connect)

    def _close(self) -> None:
        if self.connection is None or self._spare is None:
            return super()._close()  # type: ignore[misc]
        with self.wrap_database_errors:
            self._spare.give_back(self.connection)
        self.connection = None
        return None

    def close_pool(self) -> None:
        spare = _spares.pop(self.pool, None)
        super().close_pool()  # type: ignore[misc]
        if spare:
            spare.close()
