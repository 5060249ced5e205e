from collections.abc import Iterator
from contextlib import contextmanager

import psycopg
from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from filelock import FileLock

from core import snapshot
from core.db import patience

MIGRATION_LOCK = 0x5EC0_0D_4E7


def migrate(*, always: bool = False) -> None:
    """Bring the schema up to date. Servers that start together take turns."""
    with _one_at_a_time():
        if always or not (is_migrated() and snapshot.is_watching()):
            call_command("migrate", verbosity=0, skip_checks=True)


def is_migrated() -> bool:
    executor = MigrationExecutor(connection)
    return not executor.migration_plan(executor.loader.graph.leaf_nodes())


def shares_sessions() -> bool:
    """Whether a pooler moves clients between PostgreSQL's sessions.

    That breaks prepared statements, LISTEN and the migration lock. Without it, each client has one backend
    process of its own.
    """
    options = connection.get_connection_params()
    options.update(autocommit=True, prepare_threshold=None)
    with psycopg.connect(**options) as one, psycopg.connect(**options) as other:
        seen = {
            (client, client.execute("SELECT pg_backend_pid()").fetchone())
            for client in (one, one, other, other, one)
        }
    return not len(seen) == len({process for _, process in seen}) == 2


@contextmanager
def _one_at_a_time() -> Iterator[None]:
    if connection.vendor != "postgresql":
        with FileLock(settings.SECONDKEY_HOME / "migrate.lock"):
            yield
        return
    with connection.cursor() as cursor:
        patience.wait_without_limit()
        cursor.execute("SELECT pg_advisory_lock(%s)", [MIGRATION_LOCK])
        patience.wait_as_usual()
        try:
            yield
        finally:
            cursor.execute("SELECT pg_advisory_unlock(%s)", [MIGRATION_LOCK])
