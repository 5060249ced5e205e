"""SQL that runs again and again. PostgreSQL parses and plans it once for each connection."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import count, islice
from typing import Any, NamedTuple

from django.db import connection

PLACEHOLDER = re.compile("%[s%]")
MOST_TOGETHER = 8


class Statement:
    def __init__(self, sql: str) -> None:
        numbers = count(1)
        self.sql = sql
        self.numbered = PLACEHOLDER.sub(lambda found: f"${next(numbers)}" if found[0] == "%s" else "%", sql)

    def run(self, database: Any, parameters: Sequence[Any], *, needs_transaction: bool = True) -> list[Any]:
        """Return its rows.

        A read that takes no lock needs no transaction. Nor does a write that is all that its block does.
        """
        if database.vendor == "postgresql":
            return database.run_prepared(self.numbered, parameters, needs_transaction)
        (cursor := database.cursor()).execute(self.sql, parameters)
        return cursor.fetchall()


class Write(NamedTuple):
    """An INSERT or UPDATE that returns the ids of its rows. `done` gets them, in order."""

    statement: Statement
    parameters: list[Any]
    done: Callable[[list[Any]], None]

    def run(self, database: Any) -> None:
        self.done(sorted(pk for (pk,) in self.statement.run(database, self.parameters)))


def insert_many(model: Any, names: Sequence[str], rows: Sequence[Sequence[Any]], then: str = "") -> None:
    """For hundreds of rows at a time, where `bulk_create` would take as long as all the other work."""
    fields = [model._meta.get_field(name) for name in names]
    columns = ", ".join(f'"{field.column}"' for field in fields)
    insert = f'INSERT INTO "{model._meta.db_table}" ({columns})'
    if connection.vendor == "postgresql":
        arrays = ", ".join(f"%s::{field.cast_db_type(connection)}[]" for field in fields)
        by_column = [[row[place] for row in rows] for place in range(len(fields))]
        Statement(f"{insert} SELECT * FROM unnest({arrays}) {then}").run(connection, by_column)
        return
    stored = [
        [f.get_db_prep_save(each, connection) for f, each in zip(fields, row, strict=True)] for row in rows
    ]
    with connection.cursor() as cursor:
        cursor.executemany(f"{insert} VALUES ({', '.join(['%s'] * len(fields))}) {then}", stored)


def run_together(writes: Iterator[Write], database: Any, *, needs_transaction: bool = True) -> None:
    """For writes to different rows, of which none needs another's result. They happen in order.

    PostgreSQL takes several of them as one statement, which saves a round trip for each.
    """
    while batch := list(islice(writes, MOST_TOGETHER if database.vendor == "postgresql" else 1)):
        if len(batch) == 1:
            batch[0].run(database)
            continue
        parameters = [each for write in batch for each in write.parameters]
        joined = _joined(*(write.statement for write in batch))
        [results] = joined.run(database, parameters, needs_transaction=needs_transaction)
        for write, ids in zip(batch, results, strict=True):
            write.done(sorted(ids))


@lru_cache(maxsize=256)
def _joined(*statements: Statement) -> Statement:
    parts = ", ".join(f"w{number} AS ({each.sql})" for number, each in enumerate(statements))
    results = ", ".join(f"ARRAY(TABLE w{number})" for number in range(len(statements)))
    return Statement(f"WITH {parts} SELECT {results}")
