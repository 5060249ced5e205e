"""Running prepared statements through psycopg's libpq layer.

psycopg's cursors give up the GIL several times in each statement, and that costs more than the statement
once several threads are busy. libpq's blocking calls give it up once.
"""

import hashlib
from collections.abc import Sequence
from typing import Any

import psycopg
from psycopg import errors
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ConnStatus, ExecStatus, Format, TransactionStatus
from psycopg.pq.abc import PGresult

MOST_PREPARED = 200
TIMESTAMP = psycopg.adapters.types["timestamptz"].oid
QUICK_TIME_LOADER: Any = psycopg.adapters.get_loader(TIMESTAMP, Format.TEXT)


class Session:
    """The statements that one connection has prepared."""

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self.pgconn = connection.pgconn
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
            self._checked(self.pgconn.exec_(b"BEGIN"))
        dumped: Any = self._values.dump_sequence(parameters, [PyFormat.AUTO] * len(parameters))
        name = self._prepared(sql, self._values.types)
        result = self._checked(self.pgconn.exec_prepared(name, dumped, self._values.formats))
        self._values.set_pgresult(result)
        try:
            return self._values.load_rows(0, result.ntuples, tuple)
        finally:
            self._values.set_pgresult(None)  # It can be large.

    def commit(self) -> None:
        if self.has_begun:
            self._checked(self.pgconn.exec_(b"COMMIT"))

    def _prepared(self, sql: str, types: Any) -> bytes:
        if name := self._names.get((sql, types)):
            return name
        if len(self._names) >= MOST_PREPARED:
            self._names.clear()
        if not self._names:
            self._checked(self.pgconn.exec_(b"DEALLOCATE ALL"))
        # Not a counter: behind a pooler, another process's statement could have the same number.
        name = hashlib.sha256(f"{sql} {types}".encode()).hexdigest()[:32].encode()
        self._checked(self.pgconn.prepare(name, sql.encode(), types))
        self._names[sql, types] = name
        return name

    def _checked(self, result: PGresult) -> PGresult:
        if result.status in (ExecStatus.TUPLES_OK, ExecStatus.COMMAND_OK):
            return result
        error = errors.error_from_result(result)
        if self.pgconn.status == ConnStatus.BAD:
            raise psycopg.OperationalError(str(error))
        if isinstance(error, psycopg.NotSupportedError | psycopg.ProgrammingError):
            self._names.clear()  # A migration may have changed a table since they were prepared.
        raise error
