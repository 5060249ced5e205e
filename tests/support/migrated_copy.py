"""Keeps the migrated SQLite database between test runs, since migrating takes longer than most test files."""

import hashlib
import os
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import django

ROOT = Path(__file__).parents[2]
TEST_DATABASE = "file:memorydb_default?mode=memory&cache=shared"


def _fingerprint():
    """Changes with any migration, model or library."""
    files = [file for part in ("migrations/*", "models", "models/*") for file in ROOT.glob(f"*/{part}.py")]
    versions = (ROOT / "uv.lock").read_bytes(), django.__version__
    contents = [file.read_bytes() for file in sorted(files)]
    return hashlib.sha256(repr([versions, contents]).encode()).hexdigest()


@contextmanager
def restored(folder):
    """Load the copy, if there is one. Yields a function to call once Django has migrated."""
    copy = folder / f"{_fingerprint()}.sqlite3"

    def keep():
        if not copy.exists():
            with closing(sqlite3.connect(draft := copy.with_suffix(f".{os.getpid()}"))) as file:
                memory.backup(file)
            draft.replace(copy)

    with closing(sqlite3.connect(TEST_DATABASE, uri=True)) as memory:
        if copy.exists():
            with closing(sqlite3.connect(copy)) as file:
                file.backup(memory)
        yield keep
