"""Queries whose SQL is built once. On the hot paths, building it costs several times what running it does."""

from collections.abc import Callable
from copy import copy
from datetime import datetime
from functools import cached_property
from inspect import signature
from typing import Any, Generic, TypeVar
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, connections, models

R = TypeVar("R")
FIELDS: dict[type, models.Field] = {
    str: models.TextField(),
    int: models.BigIntegerField(),
    UUID: models.UUIDField(),
    datetime: models.DateTimeField(),
}


class _Slot(models.Expression):
    """Stands for an argument while the SQL is built."""

    def __init__(self, position: int) -> None:
        super().__init__(models.Field())
        self.position = position

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        return "%s", (self,)


class Prepared(Generic[R]):
    """Decorates a function that returns a queryset. Every call reads the database, and gives a list.

    The function itself runs once, so it may only compare fields with its arguments: no branch on
    one, and no clock. Each is annotated with one of the types in FIELDS. None equals nothing.
    """

    def __init__(self, build: Callable[..., models.QuerySet[Any, R]]) -> None:
        self.build = build
        self.fields = [FIELDS[each.annotation] for each in signature(build).parameters.values()]

    def __call__(self, *arguments: object) -> list[R]:
        template, built, sql, parameters = self._compiled
        database = connections[DEFAULT_DB_ALIAS]
        given = [f.get_db_prep_value(each, database) for f, each in zip(self.fields, arguments, strict=True)]
        values = [given[each.position] if isinstance(each, _Slot) else each for each in parameters]
        compiler = copy(built)
        compiler.connection, compiler.as_sql = database, lambda: (sql, values)
        rows: Any = template.all()
        rows.query.get_compiler = lambda *_, **__: compiler
        return list(rows)

    def first(self, *arguments: object) -> R | None:
        return next(iter(self(*arguments)), None)

    def one(self, *arguments: object) -> R:
        [row] = self(*arguments)
        return row

    @cached_property
    def _compiled(self) -> tuple[models.QuerySet[Any, R], Any, str, Any]:
        template = self.build(*map(_Slot, range(len(self.fields))))
        compiler = template.all().query.get_compiler(DEFAULT_DB_ALIAS)
        sql, parameters = compiler.as_sql()
        return template, compiler, sql, parameters
