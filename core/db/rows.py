"""The base of the few models that every call reads and writes. Their SQL is built once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import cache, lru_cache
from typing import Any, Self
from uuid import UUID

from django.core import checks
from django.db import DEFAULT_DB_ALIAS, DatabaseError, connections, models
from django.db.models.base import ModelState

from core.db import transactions
from core.db.statements import MOST_TOGETHER, Statement, Write, run_together

MOST_AT_ONCE = 8  # PostgreSQL keeps a plan for each size of INSERT.
STORED_AS_IS: dict[type, type] = {models.CharField: str, models.TextField: str, models.BooleanField: bool}
ALSO_ON_POSTGRESQL: dict[type, type] = {models.DateTimeField: datetime, models.UUIDField: UUID}


class Row(models.Model):
    """`save()` writes only the fields that were assigned since the row was read, and sends no signal.

    To change a JSON value, assign a new one. The tests fail on a change inside one, which is not saved.
    After a rollback, read the row again.
    """

    _stored: dict[str, Any]

    class Meta:
        abstract = True

    def __init__(self, *args: Any, **values: Any) -> None:
        """Django's own sets each field through its descriptor, which takes longer than the INSERT."""
        if args:
            super().__init__(*args, **values)
            return
        constant, computed = _defaults(type(self))
        held = vars(self)
        held.update(constant, _state=ModelState())
        held.update((name, default()) for name, default in computed if name not in values)
        for name, value in values.items():
            if name in _fields(type(self), with_id=True):
                held[name] = value
            else:
                setattr(self, name if name == "pk" else self._meta.get_field(name).name, value)

    def save(self, *, update_fields: Iterable[str] | None = None, **options: Any) -> None:
        transactions.flush(self._meta.db_table)  # It may be among the rows that wait to be inserted.
        if self._state.adding:
            _insert_write([self]).run(connections[DEFAULT_DB_ALIAS])
        else:
            self._update(self._changed() if update_fields is None else self._attnames(update_fields))

    def save_later(self) -> None:
        """Save it once, when the transaction ends or a query needs its table."""
        transactions.write_later(_save_all, self, table=self._meta.db_table)

    def save_if(self, **expected: Any) -> bool:
        """Save it only if the stored row still has these values, and say whether it had."""
        return self._update(self._changed(), expected)

    def saved_pk(self) -> Any:
        """For a row with an automatic id, which `save_later` may not have inserted yet."""
        if self.pk is None:
            transactions.flush(self._meta.db_table)
        return self.pk

    @classmethod
    def from_db(cls, db: Any, field_names: Any, values: Any) -> Self:
        row, stored = cls.__new__(cls), dict(zip(field_names, values, strict=True))
        vars(row).update(stored, _stored=stored, _state=ModelState())  # As unpickling does.
        row._state.adding, row._state.db = False, db
        return row

    def refresh_from_db(self, using: Any = None, fields: Any = None, from_queryset: Any = None) -> None:
        super().refresh_from_db(using, fields, from_queryset)
        self._mark_stored(_fields(type(self)) if fields is None else self._attnames(fields))

    def set_loaded(self, **values: Any) -> None:
        """Fill in deferred fields that another query has read. Those assigned meanwhile stay."""
        missing = {name: value for name, value in values.items() if name not in vars(self)}
        vars(self).update(missing)
        self._mark_stored(missing)

    @classmethod
    def check(cls, **options: Any) -> list[checks.CheckMessage]:
        hint = "Set the value yourself, or use models.Model."
        return super().check(**options) + [
            checks.Error("A Row cannot save this field.", hint, field, "core.E001")
            for field in cls._meta.concrete_fields
            if _needs_django_to_save(field)
        ]

    def _changed(self) -> tuple[str, ...]:
        self._take_related_ids()
        held, stored = vars(self), vars(self).get("_stored", {})
        return tuple(
            name
            for name in _fields(type(self))
            if name in held and (name not in stored or held[name] is not stored[name])
        )

    def _update(self, names: tuple[str, ...], expected: dict[str, Any] | None = None) -> bool:
        if names:
            self._update_write(names, expected or {}).run(connections[DEFAULT_DB_ALIAS])
        return not (expected and self._changed())

    def _update_write(self, names: tuple[str, ...], expected: dict[str, Any]) -> Write:
        def done(ids: list[Any]) -> None:
            if ids:
                self._mark_stored(names)
            elif not expected:
                raise DatabaseError(f"{self._meta.label} {self.pk} is gone.")

        database, fields = connections[DEFAULT_DB_ALIAS], _fields(type(self), with_id=True)
        conditions = {self._meta.pk.attname: self.pk, **expected}
        values = _stored_values(self, names, database)
        values += [fields[name].get_db_prep_save(value, database) for name, value in conditions.items()]
        return Write(_update_statement(type(self), names, tuple(conditions)), values, done)

    def _take_related_ids(self) -> None:
        """As Django does: an object that had no id when it was assigned must have one by now."""
        cached = self._state.fields_cache
        for field in _foreign_keys(type(self)):
            if (related := cached.get(field.name)) is not None and getattr(self, field.attname) is None:
                if related.pk is None:
                    raise ValueError(f"Save the {field.name} of this {self._meta.verbose_name} first.")
                setattr(self, field.name, related)

    def _attnames(self, names: Iterable[str]) -> tuple[str, ...]:
        get_field: Any = self._meta.get_field
        return tuple(get_field(name).attname for name in names)

    def _mark_stored(self, names: Iterable[str]) -> None:
        held = vars(self)
        self._stored = held.get("_stored", {}) | {name: held[name] for name in names if name in held}


def _insert_write(rows: Sequence[Row]) -> Write:
    """For new rows of one model."""
    database, model, has_id = connections[DEFAULT_DB_ALIAS], type(rows[0]), rows[0].pk is not None
    fields, values = _fields(model, with_id=has_id), []
    for row in rows:
        row._take_related_ids()
        values += _stored_values(row, fields, database)

    def done(ids: list[Any]) -> None:
        # Automatic ids grow in the order of the rows.
        for row, pk in zip(rows, ids, strict=True):
            row.pk = row.pk if has_id else pk
            row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS
            row._mark_stored(fields)

    return Write(_insert_statement(model, has_id, len(rows)), values, done)


def _save_all(rows: list[Row]) -> None:
    by_model = defaultdict(list)
    for row in {id(row): row for row in rows}.values():
        by_model[type(row)].append(row)
    # A generator, so that many large rows are never all held as text at once.
    writes = (write for same in by_model.values() for write in _writes_for(same))
    # A few inserts are one statement, which is atomic by itself.
    is_one_statement = len(rows) <= MOST_TOGETHER and all(row._state.adding for row in rows)
    is_last = is_one_statement and transactions.is_last_write(rows)
    run_together(writes, connections[DEFAULT_DB_ALIAS], needs_transaction=not is_last)


def _writes_for(rows: list[Row]) -> Iterator[Write]:
    """Rows of one model. Many with the very same change, such as skipped steps, share a statement."""
    alike: dict[tuple[tuple[str, ...], tuple[int, ...]], list[Row]] = defaultdict(list)
    new = [row for row in rows if row._state.adding]
    for row in rows:
        if not row._state.adding and (names := row._changed()):
            alike[names, tuple(id(vars(row)[name]) for name in names)].append(row)
    for (names, _), group in alike.items():
        if len(group) <= 2:
            yield from (row._update_write(names, {}) for row in group)
        else:
            change = {name: getattr(group[0], name) for name in names}
            type(group[0])._base_manager.filter(pk__in=[row.pk for row in group]).update(**change)
            for row in group:
                row._mark_stored(names)
    for start in range(0, len(new), MOST_AT_ONCE):
        yield _insert_write(new[start : start + MOST_AT_ONCE])


def _needs_django_to_save(field: Any) -> bool:
    """Its value comes from `pre_save` or from the database, as with a FileField or `auto_now`."""
    if isinstance(field, models.DateField | models.TimeField):
        has_own_step = field.auto_now or field.auto_now_add
    else:
        has_own_step = type(field).pre_save is not models.Field.pre_save
    return has_own_step or field.generated or field.has_db_default()


@cache
def _fields(model: type[Row], *, with_id: bool = False) -> dict[str, Any]:
    return {field.attname: field for field in model._meta.concrete_fields if with_id or not field.primary_key}


@cache
def _defaults(model: type[Row]) -> tuple[dict[str, Any], list[tuple[str, Any]]]:
    """Those that are always the same, and the functions that give the others."""
    fields = model._meta.concrete_fields
    computed = [field for field in fields if field.has_default() and callable(field.default)]
    constant = {field.attname: field.get_default() for field in fields if field not in computed}
    return constant, [(field.attname, field.default) for field in computed]


@cache
def _types_stored_as_is(model: type[Row], vendor: str) -> dict[str, type | None]:
    """For each column, the type of value that its field would hand to the database unchanged."""
    types = STORED_AS_IS | (ALSO_ON_POSTGRESQL if vendor == "postgresql" else {})
    return {
        name: types.get(type(field.target_field if field.is_relation else field))
        for name, field in _fields(model, with_id=True).items()
    }


def _stored_values(row: Row, names: Iterable[str], database: Any) -> list[Any]:
    held, fields = vars(row), _fields(type(row), with_id=True)
    as_is = _types_stored_as_is(type(row), database.vendor)
    return [
        value
        if (value := held[name]) is None or type(value) is as_is[name]
        else fields[name].get_db_prep_save(value, database)
        for name in names
    ]


@cache
def _foreign_keys(model: type[Row]) -> list[Any]:
    return [field for field in model._meta.concrete_fields if field.is_relation]


@cache
def _insert_statement(model: type[Row], with_id: bool, count: int) -> Statement:
    fields = _fields(model, with_id=with_id).values()
    columns = ", ".join(f'"{field.column}"' for field in fields)
    values = ", ".join([f"({', '.join(['%s'] * len(fields))})"] * count)
    return Statement(f'INSERT INTO "{model._meta.db_table}" ({columns}) VALUES {values} RETURNING id')


@lru_cache(maxsize=256)
def _update_statement(model: type[Row], names: tuple[str, ...], conditions: tuple[str, ...]) -> Statement:
    fields = _fields(model, with_id=True)
    changes = ", ".join(f'"{fields[name].column}" = %s' for name in names)
    where = " AND ".join(f'"{fields[name].column}" = %s' for name in conditions)
    return Statement(f'UPDATE "{model._meta.db_table}" SET {changes} WHERE {where} RETURNING id')
