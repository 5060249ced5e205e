"""The sql tool: one statement, read-only, with bound parameters, a time limit and a row cap."""

import math
import sqlite3
import time
from collections.abc import Iterable
from contextlib import closing
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

import psycopg
from django.conf import settings
from psycopg.types.json import set_json_loads
from psycopg.types.string import TextLoader

from core import exactjson
from core.deadlines import Deadline
from core.outbound import NeverLeft, Refused
from core.variables import resolve
from secondkey import values
from tools.runners.base import Invocation, as_result

SQLITE = "sqlite:///"
POSTGRES = ("postgres://", "postgresql://")
SQLITE_READS = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
# Full-text search asks for the first, and the others describe tables.
SQLITE_PRAGMAS = {"data_version", "table_info", "table_xinfo", "table_list", "index_list", "foreign_key_list"}
# These have no JSON form, so they stay as PostgreSQL writes them.
RANGES = [
    f"{of}{many}range" for of in ("int4", "int8", "num", "date", "ts", "tstz") for many in ("", "multi")
]
AS_TEXT = ["interval", "inet", "cidr", "bytea", *RANGES]

SCHEMA = {
    "type": "object",
    "required": ["query"],
    "additionalProperties": False,
    "properties": {
        "query": {"type": "string", "description": "One statement, with $1, $2 for its params."},
        "params": {"type": "array"},
        "database": {"type": "string", "description": 'A name under "databases". Default: "default".'},
    },
}

Rows = list[dict[str, Any]]


def run(url: str, call: Invocation) -> Any:
    url, limit = resolve(url), settings.SECONDKEY_MAX_SQL_ROWS
    if not url.startswith((SQLITE, *POSTGRES)):
        raise Refused("The database's URL must start with postgresql:// or sqlite:///.")
    query = _on_sqlite if url.startswith(SQLITE) else _on_postgres
    # A little early, so that the database's own words for a timeout are the ones reported.
    rows = query(url, call.input["query"], call.input.get("params", []), call.timeout * 0.9, limit + 1)
    if len(rows) > limit:
        # With only the first rows, a later condition could give the wrong answer.
        raise Refused(f"The query gave more than {limit:,} rows (SECONDKEY_MAX_SQL_ROWS). Add a LIMIT.")
    return as_result({**(rows[0] if len(rows) == 1 else {}), "rows": rows, "row_count": len(rows)})


def _on_postgres(url: str, query: str, params: list[Any], seconds: float, limit: int) -> Rows:
    try:
        connection = psycopg.connect(url, connect_timeout=max(2, min(10, int(seconds))))
    except psycopg.Error:
        raise NeverLeft("Could not connect to the database. Check its URL, and that it is up.") from None
    # The database's own time limit comes first. This one is for a database that has gone silent.
    with closing(connection), Deadline(seconds + 1) as deadline:
        try:
            deadline.watch(connection.fileno())
            connection.read_only = True
            for name in AS_TEXT:
                connection.adapters.register_loader(name, TextLoader)
            set_json_loads(lambda text: exactjson.loads(bytes(text).decode()), connection)  # type: ignore[arg-type]
            connection.execute(
                "SELECT set_config('statement_timeout', %s, true)", [str(int(seconds * 1000) + 1)]
            )
            # Streaming uses the extended protocol, which takes one statement only.
            cursor = psycopg.RawCursor(connection)
            rows: Any = cursor.stream(query, params)
            with closing(rows):
                return [_by_name(cursor.description, row) for row in islice(rows, limit)]
        except (psycopg.Error, ValueError) as error:
            raise Refused(f"The query failed: {error}") from None


def _on_sqlite(url: str, query: str, params: list[Any], seconds: float, limit: int) -> Rows:
    deadline = time.monotonic() + seconds
    bound = {str(n): _for_sqlite(n, value) for n, value in enumerate(params, 1)}
    try:
        file = Path(url.removeprefix(SQLITE)).resolve()
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as connection:
            connection.set_authorizer(_only_reads)
            connection.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
            cursor = connection.execute(query, bound)
            return [_by_name(cursor.description, row) for row in cursor.fetchmany(limit)]
    except (sqlite3.Error, sqlite3.Warning, OverflowError, ValueError) as error:
        said = {"interrupted": "it ran past its time limit", "not authorized": "it may only read"}
        raise Refused(f"The query failed: {said.get(str(error), error)}") from None


def _only_reads(action: int, subject: str | None, *_: object) -> int:
    """A read-only file still allows ATTACH and VACUUM INTO, which reach other files."""
    is_allowed = (
        action in SQLITE_READS
        or (action == sqlite3.SQLITE_PRAGMA and subject in SQLITE_PRAGMAS)
        # SQLite asks this when it sets up a table-valued function such as json_each. It writes nothing.
        or (action == sqlite3.SQLITE_UPDATE and subject == "sqlite_master")
    )
    return sqlite3.SQLITE_OK if is_allowed else sqlite3.SQLITE_DENY


def _by_name(columns: Any, row: Iterable[Any]) -> dict[str, Any]:
    """A join may repeat a column's name. That loses nothing as long as the values agree."""
    named: dict[str, Any] = {}
    for (name, *_), value in zip(columns, map(_spelled, row), strict=True):
        if name in named and not exactjson.same(*values.to_json([named[name], value], name, lenient=True)):
            raise Refused(f'Two columns are named "{name}", and their values differ. Rename one with AS.')
        named[name] = value
    return named


def _spelled(value: Any) -> Any:
    """Bytes and numbers that JSON lacks, as PostgreSQL writes them."""
    match value:
        case list() | tuple():
            return list(map(_spelled, value))
        case bytes():
            return f"\\x{value.hex()}"
        case float() | Decimal() if not Decimal(value).is_finite():
            return str(Decimal(value))
    return value


def _for_sqlite(position: int, value: Any) -> Any:
    if not isinstance(value, Decimal):
        return value
    nearest = float(value)
    if math.isinf(nearest) or (value and not nearest):
        raise Refused(f"${position} is too large or too small a number for SQLite.")
    return nearest
