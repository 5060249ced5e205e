"""The base of the models that every call reads and writes. Their SQL is built once, and no signal is sent."""

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import Any, Self

from django.db import DEFAULT_DB_ALIAS, DatabaseError, connections, models
from django.db.models.base import ModelState

from core.db.statements import Statement

MOST_AT_ONCE = 8  # PostgreSQL keeps a plan for each size of INSERT.


class Row(models.Model):
    """`save()` writes only the fields that were assigned since the row was read, and so no old payload.

    To change a JSON value, assign a new one: a change inside it goes unseen. After a rollback, read
    the row again.
    """

    _stored: dict[str, Any]

    class Meta:
        abstract = True

    def save(self, *, update_fields: Iterable[str] | None = None, **options: Any) -> None:
        if self._state.adding:
            _insert([self])
            self._note(None)
            return
        held, stored = vars(self), vars(self).get("_stored", {})
        names = tuple(
            name
            for name in self._attnames(update_fields)
            if name in held and (update_fields or name not in stored or held[name] is not stored[name])
        )
        if names:
            _update(self, names)
            self._stored = stored | {name: held[name] for name in names}

    @classmethod
    def from_db(cls, db: Any, field_names: Any, values: Any) -> Self:
        row, stored = cls.__new__(cls), dict(zip(field_names, values, strict=True))
        vars(row).update(stored, _stored=stored, _state=ModelState())  # As unpickling does.
        row._state.adding, row._state.db = False, db
        return row

    def refresh_from_db(self, using: Any = None, fields: Any = None, from_queryset: Any = None) -> None:
        super().refresh_from_db(using, fields, from_queryset)
        self._note(fields)

    def _attnames(self, names: Iterable[str] | None) -> Iterable[str]:
        fields: Any = self._meta.get_field
        return _fields(type(self)) if names is None else [fields(name).attname for name in names]

    def _note(self, names: Iterable[str] | None) -> None:
        held = vars(self)
        self._stored = held.get("_stored", {}) | {n: held[n] for n in self._attnames(names) if n in held}


def insert(rows: Sequence[Row]) -> None:
    """Like `bulk_create`, for new rows of one model. They are not told their automatic ids."""
    for start in range(0, len(rows), MOST_AT_ONCE):
        _insert(rows[start : start + MOST_AT_ONCE])


def _insert(rows: Sequence[Row]) -> None:
    database, model = connections[DEFAULT_DB_ALIAS], type(rows[0])
    fields = _fields(model, with_id=rows[0].pk is not None)
    values = [_value(field, row, database) for row in rows for field in fields.values()]
    cursor = _inserting(model, tuple(fields), len(rows)).run(database, values)
    if len(rows) == 1 and rows[0].pk is None:
        rows[0].pk = cursor.fetchone()[0] if database.vendor == "postgresql" else cursor.lastrowid
    for row in rows:
        row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS


def _update(row: Row, names: tuple[str, ...]) -> None:
    database, fields = connections[DEFAULT_DB_ALIAS], _fields(type(row))
    values = [_value(field, row, database) for field in [*map(fields.get, names), row._meta.pk]]
    if not _updating(type(row), names).run(database, values).rowcount:
        raise DatabaseError(f"{row._meta.label} {row.pk} is gone.")


def _value(field: Any, row: Row, database: Any) -> Any:
    value = getattr(row, field.attname)
    return None if value is None else field.get_db_prep_save(value, database)


@cache
def _fields(model: type[Row], *, with_id: bool = False) -> dict[str, Any]:
    return {field.attname: field for field in model._meta.concrete_fields if with_id or not field.primary_key}


@cache
def _inserting(model: type[Row], names: tuple[str, ...], count: int) -> Statement:
    columns = ", ".join(f'"{_fields(model, with_id=True)[name].column}"' for name in names)
    values = ", ".join([f"({', '.join(['%s'] * len(names))})"] * count)
    is_postgres = connections[DEFAULT_DB_ALIAS].vendor == "postgresql"
    returning = f' RETURNING "{model._meta.pk.column}"' if is_postgres and count == 1 else ""
    return Statement(f'INSERT INTO "{model._meta.db_table}" ({columns}) VALUES {values}{returning}')


@lru_cache(maxsize=256)
def _updating(model: type[Row], names: tuple[str, ...]) -> Statement:
    changes = ", ".join(f'"{_fields(model)[name].column}" = %s' for name in names)
    return Statement(f'UPDATE "{model._meta.db_table}" SET {changes} WHERE "{model._meta.pk.column}" = %s')
