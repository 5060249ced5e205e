"""Queries whose SQL is built once. Building it costs several times what running it does."""

from collections.abc import Callable, Iterator
from contextvars import Context
from datetime import date, datetime
from inspect import signature
from operator import itemgetter
from typing import Any, Generic, TypeVar
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, connections, models
from django.db.models import Lookup, query
from django.db.models.sql import Query
from django.db.transaction import TransactionManagementError
from django.utils.functional import cached_property

from core.db.statements import PLACEHOLDER, Statement

R = TypeVar("R")
FIELDS: dict[type, models.Field] = {
    str: models.TextField(),
    int: models.BigIntegerField(),
    UUID: models.UUIDField(),
    datetime: models.DateTimeField(),
}


every: list["Prepared[Any]"] = []


class Prepared(Generic[R]):
    """Decorates a function that returns a queryset. Every call reads the database, and gives a list.

    The function itself runs only at the first call, so it may only compare fields with its arguments,
    and not branch on one. Each is annotated with one of the types in FIELDS, and None equals nothing.
    The queryset gives instances, or is a plain `values_list`.
    """

    def __init__(self, build: Callable[..., models.QuerySet[Any, R]]) -> None:
        self.build = build
        self.fields = [FIELDS[each.annotation] for each in signature(build).parameters.values()]
        every.append(self)

    def __call__(self, *arguments: object) -> list[R]:
        database = connections[DEFAULT_DB_ALIAS]
        given = [f.get_db_prep_value(each, database) for f, each in zip(self.fields, arguments, strict=True)]
        return self._compiled.fetch(database, given)

    def first(self, *arguments: object) -> R | None:
        return next(iter(self(*arguments)), None)

    def one(self, *arguments: object) -> R:
        [row] = self(*arguments)
        return row

    @cached_property
    def _compiled(self) -> "_Compiled":
        slots = [_Slot(position) for position in range(len(self.fields))]
        compiled = _Compiled(self.build(*slots))
        # Built again with no context variable set, it must come out the same.
        again = Context().run(self.build, *slots).query.get_compiler(DEFAULT_DB_ALIAS).as_sql()
        if again != compiled.as_built or any(map(_is_fixed_time, compiled.lookups)):
            raise TypeError(f"{self.build.__name__} reads a clock or a context variable. Pass the value in.")
        if any(map(_needs_converting, compiled.lookups)):
            raise TypeError(f"{self.build.__name__} compares an argument with a custom field.")
        return compiled


class _Slot(models.Expression):
    """Stands for an argument while the SQL is built."""

    def __init__(self, position: int) -> None:
        super().__init__(models.Field())
        self.position = position

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        return "%s", (self,)


class _Compiled:
    def __init__(self, queryset: Any) -> None:
        compiler = queryset.query.get_compiler(DEFAULT_DB_ALIAS)
        sql, self.parameters = self.as_built = compiler.as_sql()
        self.lookups = [each for each in _nodes(queryset.query) if isinstance(each, Lookup)]
        if compiler.connection.vendor == "postgresql":
            sql, self.parameters = _with_constants(sql, self.parameters, compiler.connection)
        self.statement = Statement(sql)
        self.locks = any(each.select_for_update for each in _nodes(queryset.query) if isinstance(each, Query))
        self.converters = compiler.get_converters([column for column, *_ in compiler.select])
        self.shape = _shape_of(queryset, compiler)

    def fetch(self, database: Any, given: list[Any]) -> list[Any]:
        if self.locks and not database.in_atomic_block:
            raise TransactionManagementError("A lock needs a transaction.")
        values = [given[each.position] if isinstance(each, _Slot) else each for each in self.parameters]
        rows = self.statement.run(database, values, needs_transaction=self.locks)
        return [self.shape(self._converted(list(row), database)) for row in rows]

    def _converted(self, row: list[Any], database: Any) -> list[Any]:
        """Django's own loop also converts each NULL, and most of a review's columns are NULL."""
        for place, (converters, column) in self.converters.items():
            if row[place] is not None:
                for convert in converters:
                    row[place] = convert(row[place], column, database)
        return row


def _nodes(node: Any) -> Iterator[Any]:
    """A query, and everything in its conditions, its annotations and its subqueries."""
    if isinstance(node, Query):
        parts = [node.where, *node.annotations.values()]
    else:
        parts = node.get_source_expressions() if hasattr(node, "get_source_expressions") else []
    yield node
    for part in parts:
        yield from _nodes(part)


def _is_fixed_time(lookup: Lookup) -> bool:
    values = lookup.rhs if isinstance(lookup.rhs, list | tuple) else [lookup.rhs]
    return any(isinstance(value, date) for value in values)


def _needs_converting(lookup: Lookup) -> bool:
    """An argument goes to the database as it is, which is wrong for a field with its own stored form."""
    field = type(lookup.lhs.output_field)
    is_custom = not all(
        method.__module__.startswith("django.db.")
        for method in (field.get_prep_value, field.get_db_prep_value)
    )
    return isinstance(lookup.rhs, _Slot) and is_custom


def _with_constants(sql: str, parameters: Any, database: Any) -> tuple[str, list[_Slot]]:
    """A plan that is kept can use a partial index only if the condition's value is in the SQL."""
    remaining = iter(parameters)

    def spell(found: Any) -> str:
        if found[0] == "%%" or isinstance(value := next(remaining), _Slot):
            return found[0]
        return database.ops.compose_sql("%s", [value]).replace("%", "%%")

    return PLACEHOLDER.sub(spell, sql), [each for each in parameters if isinstance(each, _Slot)]


def _shape_of(queryset: Any, compiler: Any) -> Callable[[Any], Any]:
    """What iterating over the queryset would make of each row."""
    if queryset._iterable_class is query.FlatValuesListIterable:
        return itemgetter(0)
    if queryset._iterable_class is query.ValuesListIterable:
        return tuple
    if queryset._iterable_class is not query.ModelIterable or queryset._prefetch_related_lookups:
        raise TypeError("A prepared query cannot use values(), named rows or prefetch_related().")
    model, columns = compiler.klass_info["model"], compiler.klass_info["select_fields"]
    own = slice(columns[0], columns[-1] + 1)
    names = [column.target.attname for column, *_ in compiler.select[own]]
    related = query.get_related_populators(compiler.klass_info, compiler.select, DEFAULT_DB_ALIAS)  # type: ignore[attr-defined]

    def make(row: Any) -> Any:
        instance = model.from_db(DEFAULT_DB_ALIAS, names, row[own])
        for populator in related:
            populator.populate(row, instance)
        for name, column in compiler.annotation_col_map.items():
            setattr(instance, name, row[column])
        return instance

    return make
