"""One file with every row, for either database.

It is gzipped JSON Lines: a header that names the migrations, each table's columns and rows, and a count.
A restore builds the tables as those migrations left them, loads the rows, and then runs the later migrations.
So a later release can add, change and drop tables, as long as it keeps every released migration.
"""

import gzip
import json
import zlib
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from django.core.management.color import no_style
from django.db import connection, models
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone
from django.utils.duration import duration_iso_string

from accounts.models import Agent, User
from audit.models import Event
from core import exactjson
from core.db.transactions import atomic
from core.errors import Conflict, Invalid
from core.fields import ExactJSONField
from operations import database

FORMAT = "secondkey-backup-1"
BATCH = 500
UNFINISHED = "A restore did not finish. Do not lift this: restore again, into a new database."
LEFT_OUT = {"sessions.session", "operations.pulse", "core.configurationchange"}
LEFT_OUT |= {"reviews.searchtext", "reviews.searchprogress"}  # A worker builds them again.


def write(file: Path) -> int:
    """Safe while the server runs. Returns the number of rows."""
    executor, count, unfinished = MigrationExecutor(connection), 0, file.with_name(f"{file.name}.unfinished")
    applied = executor.loader.applied_migrations.keys() & executor.loader.graph.nodes.keys()
    if not applied:
        raise Conflict("The database is empty.")
    unfinished.touch(mode=0o600)
    with _consistent_read(), gzip.open(unfinished, "wt", compresslevel=4) as out:
        print(
            json.dumps(
                {"format": FORMAT, "taken_at": timezone.now().isoformat(), "migrations": sorted(applied)}
            ),
            file=out,
        )
        for label, model in _models(executor, sorted(applied)).items():
            fields = model._meta.concrete_fields
            print(json.dumps({"table": label, "columns": [field.attname for field in fields]}), file=out)
            for row in (
                model._base_manager.order_by()
                .values_list(*(field.attname for field in fields))
                .iterator(BATCH)
            ):
                print(json.dumps(list(map(_as_json, fields, row)), default=str), file=out)
                count += 1
        print(json.dumps({"rows": count}), file=out)
    unfinished.replace(file)
    return count


def restore(file: Path, *, stopped: bool) -> datetime:
    """Loads it into an empty database, all or nothing, and migrates it. Returns when it was taken."""
    for _ in _lines(file):  # A damaged file must be found out before anything is touched.
        pass
    lines = _lines(file)
    header = next(lines)
    executor, nodes = MigrationExecutor(connection), [tuple(node) for node in header["migrations"]]
    if set(nodes) - executor.loader.graph.nodes.keys():
        raise Invalid("This backup is from a later release. Upgrade first.")
    tables = connection.introspection.table_names()
    if any(model._meta.db_table in tables and model._base_manager.exists() for model in (User, Agent, Event)):
        raise Conflict("This database is in use. Restore into an empty one.")
    if executor.loader.applied_migrations.keys() - set(nodes):
        raise Conflict("This database was set up by a later release than the backup. Use one with no tables.")

    executor.migrate(list(dict(sorted(nodes)).items()))  # The last of each app.
    with atomic():
        _load(known := _models(executor, nodes), lines)
        if stopped:  # With the rows, so that a crash before the next steps leaves nothing free to run.
            known["reviews.stop"].objects.update_or_create(agent=None, defaults={"reason": UNFINISHED})
    database.migrate(always=True)  # Its signals add what no migration does, such as the cache's table.
    return datetime.fromisoformat(header["taken_at"])


def _load(known: dict[str, Any], lines: Iterator[Any]) -> None:
    with connection.cursor() as cursor:
        for model in known.values():  # Permissions and the like, which a migration may have made.
            cursor.execute(f"DELETE FROM {connection.ops.quote_name(model._meta.db_table)}")
        model, fields = None, []
        for is_heading, group in groupby(lines, key=lambda line: isinstance(line, dict)):
            if is_heading and "table" in (heading := list(group)[-1]):
                model = known[heading["table"]]
                fields = [model._meta.get_field(name) for name in heading["columns"]]
                _keep_stored_times(fields)
            while not is_heading and (rows := list(islice(group, BATCH))):
                assert model
                values = (
                    {f.attname: _from_json(f, value) for f, value in zip(fields, row, strict=True)}
                    for row in rows
                )
                model._base_manager.bulk_create(model(**each) for each in values)
        for statement in connection.ops.sequence_reset_sql(no_style(), list(known.values())):
            cursor.execute(statement)


def _keep_stored_times(fields: list[Any]) -> None:
    """Django would overwrite these with the time of the restore. The fields belong to throwaway models."""
    for field in fields:
        if isinstance(field, models.DateField):
            field.auto_now = field.auto_now_add = False


def _lines(file: Path) -> Iterator[Any]:
    try:
        with gzip.open(file, "rt") as text:
            line, count = json.loads(text.readline()), 0
            if not (isinstance(line, dict) and line.get("format") == FORMAT):
                raise ValueError
            yield line
            for line in map(json.loads, text):
                count += isinstance(line, list)
                yield line
            if line != {"rows": count}:
                raise EOFError
    except (gzip.BadGzipFile, zlib.error, EOFError, ValueError):
        raise Invalid(f'{file} is damaged, cut short, or not from "secondkey backup".') from None
    except OSError as error:
        raise Invalid(f"Cannot read {file}: {error.strerror}.") from None


def _models(executor: MigrationExecutor, nodes: list[Any]) -> dict[str, Any]:
    """The models as they were after these migrations, so that a later release can read the file."""
    every = executor.loader.project_state(nodes).apps.get_models(include_auto_created=True)
    return {
        model._meta.label_lower: model
        for model in every
        if not model._meta.proxy and model._meta.label_lower not in LEFT_OUT
    }


@contextmanager
def _consistent_read() -> Iterator[None]:
    """Read from one point in time. On SQLite, atomic() would hold the write lock throughout."""
    if connection.vendor == "postgresql":
        with atomic(), connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            yield
        return
    with connection.cursor() as cursor:
        cursor.execute("SAVEPOINT backup")
        try:
            yield
        finally:
            cursor.execute("RELEASE backup")


def _as_json(field: models.Field, value: Any) -> Any:
    if isinstance(field, ExactJSONField) and value is not None:
        return exactjson.dumps(value)  # As text, which keeps floats away from it.
    if isinstance(field, models.BinaryField):
        return b64encode(value).decode()  # The field's `to_python` reads this.
    return duration_iso_string(value) if isinstance(value, timedelta) else value


def _from_json(field: models.Field, value: Any) -> Any:
    return None if value is None else field.to_python(value)
