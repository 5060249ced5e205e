"""Running prepared statements through psycopg's libpq layer.

psycopg's cursors give up the GIL several times in each statement, and that costs more than the statement
once several threads are busy. libpq's blocking calls give it up once.
"""

import hashlib
import threading
from collections.abc import Callable, Sequence
from typing import Any

import psycopg
from psycopg import errors, generators
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ConnStatus, ExecStatus, Format, TransactionStatus
from psycopg.pq.abc import PGresult

MOST_PREPARED = 200
TIMESTAMP = psycopg.adapters.types["timestamptz"].oid
QUICK_TIME_LOADER: Any = psycopg.adapters.get_loader(TIMESTAMP, Format.TEXT)


class Session:
    """The statements that one connection has prepared."""

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self.connection, self.pgconn = connection, connection.pgconn
        self._names: dict[tuple[str, Any], bytes] = {}
        context = connection.cursor()
        # Django's loader is written in Python. The connection's time zone is UTC, so both give the same.
        context.adapters.register_loader(TIMESTAMP, QUICK_TIME_LOADER)
        self._values = Transformer(context)

    @property
    def has_begun(self) -> bool:
        return self.pgconn.transaction_status != TransactionStatus.IDLE

    def run(self, sql: str, parameters: Sequence[Any], *, in_transaction: bool) -> list[tuple[Any, ...]]:
        """psycopg's own cursors can share the transaction, since they too ask libpq whether one is open."""
        if in_transaction and not self.has_begun:
            self._command(b"BEGIN")
        dumped = self._values.dump_sequence(parameters, [PyFormat.AUTO] * len(parameters))
        name = self._prepared(sql, self._values.types)
        arguments = (name, dumped, self._values.formats)
        result = self._call(self.pgconn.exec_prepared, self.pgconn.send_query_prepared, *arguments)
        self._values.set_pgresult(result)
        try:
            return self._values.load_rows(0, result.ntuples, tuple)
        finally:
            self._values.set_pgresult(None)  # It can be large.

    def commit(self) -> None:
        if self.has_begun:
            self._command(b"COMMIT")

    def _prepared(self, sql: str, types: Any) -> bytes:
        if name := self._names.get((sql, types)):
            return name
        if len(self._names) >= MOST_PREPARED:
            self._names.clear()
        if not self._names:
            self._command(b"DEALLOCATE ALL")
        # Not a counter: behind a pooler, another process's statement could have the same number.
        name = hashlib.sha256(f"{sql} {types}".encode()).hexdigest()[:32].encode()
        self._call(self.pgconn.prepare, self.pgconn.send_prepare, name, sql.encode(), types)
        self._names[sql, types] = name
        return name

    def _command(self, sql: bytes) -> None:
        self._call(self.pgconn.exec_, self.pgconn.send_query, sql)

    def _call(self, blocking: Callable[..., PGresult], send: Callable[..., None], *args: Any) -> PGresult:
        if threading.current_thread() is threading.main_thread():
            # A blocking call would ignore Ctrl+C, on which psycopg cancels the statement.
            send(*args)
            result = self.connection.wait(generators.execute(self.pgconn))[0]
        else:
            result = blocking(*args)
        if result.status in (ExecStatus.TUPLES_OK, ExecStatus.COMMAND_OK):
            return result
        if self.pgconn.status == ConnStatus.BAD:
            raise psycopg.OperationalError(self.pgconn.get_error_message())
        error = errors.error_from_result(result)
        if isinstance(error, psycopg.NotSupportedError | psycopg.ProgrammingError):
            self._names.clear()  # A migration may have changed a table since they were prepared.
        raise error
