"""How long a transaction waits for a lock in PostgreSQL. A frozen process can hold one for many seconds."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import OperationalError, connection
from psycopg.errors import LockNotAvailable

USUAL = "3s"
# After one wait has timed out, others are likely to. They must not take all of this process's threads.
SHORT = "200ms"
SHORT_FOR_SECONDS = 10

_short_until = 0.0


def is_lock_timeout(error: BaseException) -> bool:
    return isinstance(error.__cause__, LockNotAvailable)


@contextmanager
def limited() -> Iterator[None]:
    """Inside a transaction."""
    global _short_until
    if time.monotonic() < _short_until:
        _run(f"SET LOCAL lock_timeout = '{SHORT}'")
    try:
        yield
    except OperationalError as error:
        if is_lock_timeout(error):
            _short_until = time.monotonic() + SHORT_FOR_SECONDS
        raise


def wait_without_limit(**_: Any) -> None:
    """For a migration, which has to wait its turn."""
    _run("SET lock_timeout = 0")


def wait_as_usual(**_: Any) -> None:
    _run(f"SET lock_timeout = '{USUAL}'")


def _run(statement: str) -> None:
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(statement)
