"""The configuration, kept in each process's memory: tools, agents, roles, policy, receivers and stops.

Every write to those tables changes the *generation*, a number in the database. A transaction reads
that number once, and a part of the snapshot is used only if it was loaded at the same generation. So
a change takes effect on the very next request in every process.
"""

import math
import secrets
import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from django.db import connection, models
from django.db.models import Func, QuerySet, Subquery

from core.db import triggers
from core.db.prepared import Prepared
from core.db.transactions import atomic, is_in_block, memo
from core.models import ConfigurationChange

T = TypeVar("T")

FRESH_SECONDS = 0.05

parts: list["Part[Any]"] = []


class Part(Generic[T]):
    """Calling it gives its value. All threads share that value, so never change it."""

    def __init__(self, load: Callable[[], T], sources: tuple[type[models.Model], ...]) -> None:
        self.load = load
        self.tables = {model._meta.db_table for model in sources}
        self._kept: tuple[int, T] | None = None

    def __call__(self) -> T:
        # A transaction sees one value throughout. Otherwise it could judge a call by the old policy,
        # and record that it was judged by the new one.
        seen = memo() if is_in_block() else {}
        if (key := f"part {id(self)}") not in seen:
            seen[key] = self._latest()
        return seen[key]

    def _latest(self) -> T:
        current, kept = generation(), self._kept
        if kept and kept[0] == current:
            return kept[1]
        value = self.load()
        # A write may have come between, even one of this transaction's own that is rolled back later.
        if current is not None and current == _generation.one():
            self._kept = (current, value)
        return value


def part(*sources: type[models.Model]) -> Callable[[Callable[[], T]], Part[T]]:
    """Decorates a function that reads these models, and nothing else: no other table, and no clock."""

    def register(load: Callable[[], T]) -> Part[T]:
        parts.append(new := Part(load, sources))
        return new

    return register


def generation() -> int | None:
    """None while the triggers are not installed. Nothing is kept in memory then."""
    known = memo()
    if "generation" not in known:
        known["generation"] = _generation.one()
    return known["generation"]


def generation_column() -> Subquery:
    """Annotate a query with this and pass the value to `use_generation`, to save a statement."""
    return Subquery(_total(), output_field=models.BigIntegerField())


def use_generation(value: int | None) -> None:
    memo().update(generation=value, generation_read_at=time.monotonic())


def keep_generation(of_the_request: dict[str, Any]) -> None:
    """For a transaction that takes no lock before it reads the configuration. SQLite's all begin with one.

    If its request has only just read the generation, into this memo, a second read would add nothing.
    """
    age = time.monotonic() - of_the_request.get("generation_read_at", -math.inf)
    if age < FRESH_SECONDS and connection.vendor == "postgresql":
        memo()["generation"] = of_the_request["generation"]


def _total() -> QuerySet[ConfigurationChange, Any]:
    # Writers that overlap leave a row each.
    total = Func("id", function="SUM", output_field=models.BigIntegerField())
    return ConfigurationChange.objects.annotate(total=total).values_list("total", flat=True)


@Prepared
def _generation() -> QuerySet[ConfigurationChange, int | None]:
    return _total()


def is_watching() -> bool:
    return triggers.watched_tables() == _tables()


@atomic()
def start_watching(**_: Any) -> None:
    stop_watching()
    if _tables() | {triggers.MARKS} <= set(connection.introspection.table_names()):
        triggers.install(sorted(_tables()))
        ConfigurationChange.objects.create(pk=secrets.randbits(50))


@atomic()
def stop_watching(**_: Any) -> None:
    triggers.remove()
    if triggers.MARKS in connection.introspection.table_names():
        ConfigurationChange.objects.all().delete()


def _tables() -> set[str]:
    return {table for each in parts for table in each.tables}
