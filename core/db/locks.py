import hashlib

from django.db import connection


def advisory_lock(name: str) -> None:
    """Lock something that has no row, until the transaction ends. SQLite's writers take turns anyway."""
    if connection.vendor == "postgresql":
        key = int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], signed=True)
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [key])
