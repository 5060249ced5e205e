"""The database's own index of every three letters, which makes a search for part of a word quick.

A search gives the same reviews without it, more slowly.
"""

import sqlite3
from contextlib import suppress
from typing import Any

from django.db import DatabaseError, connection
from django.db.models import Q
from django.db.models.expressions import RawSQL

from core.db.transactions import atomic

TEXTS, INDEX = "reviews_searchtext", "search_trigrams"
MAX_TRIGRAMS = 24
SQLITE_CAN = sqlite3.sqlite_version_info >= (3, 34)

POSTGRES = [
    "CREATE EXTENSION IF NOT EXISTS pg_trgm",
    f"CREATE INDEX IF NOT EXISTS {INDEX} ON {TEXTS} USING gin (text gin_trgm_ops)",
]
_ADD = f"INSERT INTO {INDEX} (rowid, text) VALUES (new.id, new.text);"
_REMOVE = f"INSERT INTO {INDEX} ({INDEX}, rowid, text) VALUES ('delete', old.id, old.text);"
SQLITE = [
    # It keeps no positions, so no removed text can be put together from it.
    f"""CREATE VIRTUAL TABLE IF NOT EXISTS {INDEX} USING fts5 (
        text, content={TEXTS}, content_rowid=id, tokenize='trigram case_sensitive 1', detail=none
    )""",
    f"CREATE TRIGGER IF NOT EXISTS {INDEX}_insert AFTER INSERT ON {TEXTS} BEGIN {_ADD} END",
    f"CREATE TRIGGER IF NOT EXISTS {INDEX}_delete AFTER DELETE ON {TEXTS} BEGIN {_REMOVE} END",
    f"CREATE TRIGGER IF NOT EXISTS {INDEX}_update AFTER UPDATE ON {TEXTS} BEGIN {_REMOVE} {_ADD} END",
]


def install(**_: Any) -> None:
    """After each migration. An upgrade must not fail where the account may not add an extension."""
    if TEXTS not in connection.introspection.table_names():
        return  # A restore has migrated only as far as its backup.
    if connection.vendor == "postgresql":
        with suppress(DatabaseError):
            _run(POSTGRES)
    elif SQLITE_CAN:
        _run(SQLITE)


def is_installed() -> bool:
    if connection.vendor != "postgresql":
        return SQLITE_CAN
    with connection.cursor() as cursor:
        return INDEX in connection.introspection.get_constraints(cursor, TEXTS)


def candidates(words: list[str]) -> Q:
    """The reviews that may hold all these words. PostgreSQL needs no help to use its index."""
    trigrams = [word[start : start + 3] for word in words for start in range(len(word) - 2)]
    if connection.vendor == "postgresql" or not (SQLITE_CAN and trigrams):
        return Q()
    some = trigrams[:: len(trigrams) // MAX_TRIGRAMS + 1]
    query = " AND ".join('"{}"'.format(each.replace('"', '""')) for each in some)
    return Q(search_text__in=RawSQL(f"SELECT rowid FROM {INDEX} WHERE {INDEX} MATCH %s", [query]))


def _run(statements: list[str]) -> None:
    with atomic(), connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)
