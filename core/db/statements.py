"""SQL that runs again and again. PostgreSQL parses and plans it once for each connection."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import count, islice
from typing import Any, NamedTuple

from django.db.backends.utils import CursorWrapper

PLACEHOLDER = re.compile("%[s%]")
MOST_TOGETHER = 8


class Statement:
    def __init__(self, sql: str) -> None:
        numbers = count(1)
        self.sql = sql
        self.numbered = PLACEHOLDER.sub(lambda found: f"${next(numbers)}" if found[0] == "%s" else "%", sql)

    def run(self, database: Any, parameters: Sequence[Any]) -> CursorWrapper:
        """Read the cursor at once, and leave it open."""
        if database.vendor == "postgresql":
            return database.run_prepared(self.numbered, parameters)
        (cursor := database.cursor()).execute(self.sql, parameters)
        return cursor


class Write(NamedTuple):
    """An INSERT or UPDATE that returns the ids of its rows. `done` gets them, in order."""

    statement: Statement
    parameters: list[Any]
    done: Callable[[list[Any]], None]

    def run(self, database: Any) -> None:
        self.done(sorted(pk for (pk,) in self.statement.run(database, self.parameters).fetchall()))


def run_together(writes: Iterator[Write], database: Any) -> None:
    """For writes to different rows, of which none needs another's result. They happen in order.

    PostgreSQL takes several of them as one statement, which saves a round trip for each.
    """
    while batch := list(islice(writes, MOST_TOGETHER if database.vendor == "postgresql" else 1)):
        if len(batch) == 1:
            batch[0].run(database)
            continue
        parameters = [each for write in batch for each in write.parameters]
        results = _joined(*(write.statement for write in batch)).run(database, parameters).fetchone()
        for write, ids in zip(batch, results, strict=True):
            write.done(sorted(ids))


@lru_cache(maxsize=256)
def _joined(*statements: Statement) -> Statement:
    parts = ", ".join(f"w{number} AS ({each.sql})" for number, each in enumerate(statements))
    results = ", ".join(f"ARRAY(TABLE w{number})" for number in range(len(statements)))
    return Statement(f"WITH {parts} SELECT {results}")
