"""Triggers that replace the row of ConfigurationChange whenever a watched table is written.

Django's signals would miss `update()`, raw SQL, and a process of an older release.
"""

from collections.abc import Collection

from django.db import connection

from core.models import ConfigurationChange

PREFIX = "secondkey_changed"
MARKS = ConfigurationChange._meta.db_table
# A writer removes only the marks that no other writer holds, so writers never wait for each other here.
POSTGRES_FUNCTION = f"""
    CREATE FUNCTION {PREFIX}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        DELETE FROM {MARKS} WHERE id IN (SELECT id FROM {MARKS} FOR UPDATE SKIP LOCKED);
        INSERT INTO {MARKS} VALUES (floor(random() * 4e15));
        RETURN NULL;
    END $$
"""
SQLITE_BODY = f"BEGIN DELETE FROM {MARKS}; INSERT INTO {MARKS} VALUES (random() / 2000); END"


def install(tables: Collection[str]) -> None:
    if connection.vendor == "postgresql":
        events = "INSERT OR UPDATE OR DELETE"
        statements = [POSTGRES_FUNCTION] + [
            f'CREATE TRIGGER {PREFIX} AFTER {events} ON "{table}" FOR EACH ROW EXECUTE FUNCTION {PREFIX}()'
            for table in tables
        ]
    else:
        statements = [
            f'CREATE TRIGGER {PREFIX}_{table}_{event} AFTER {event} ON "{table}" {SQLITE_BODY}'
            for table in tables
            for event in ("INSERT", "UPDATE", "DELETE")
        ]
    _run(*statements)


def remove() -> None:
    if connection.vendor == "postgresql":
        _run(f"DROP FUNCTION IF EXISTS {PREFIX} CASCADE")
    else:
        _run(*(f"DROP TRIGGER {name}" for name, _ in _installed()))


def watched_tables() -> set[str]:
    return {table for _, table in _installed()}


def _installed() -> list[tuple[str, str]]:
    if connection.vendor == "postgresql":
        triggers = "SELECT tgname AS name, tgrelid::regclass::text AS tbl_name FROM pg_trigger"
    else:
        triggers = "SELECT name, tbl_name FROM sqlite_master WHERE type = 'trigger'"
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT name, tbl_name FROM ({triggers}) AS t WHERE name LIKE %s", [f"{PREFIX}%"])
        return cursor.fetchall()


def _run(*statements: str) -> None:
    with connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)
