"""One migrated SQLite database for all test processes and runs, since migrating is slow."""

import hashlib
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

from filelock import FileLock

ROOT = Path(__file__).parents[2]
COMMAND = Path(sys.executable).with_name("secondkey")
FOLDER = ROOT / ".pytest_cache" / "migrated"
NAME = "secondkey.sqlite3"
TEST_DATABASE = "file:memorydb_default?mode=memory&cache=shared"


@cache
def file():
    FOLDER.mkdir(parents=True, exist_ok=True)
    copy = FOLDER / f"{_fingerprint()}.sqlite3"
    with FileLock(copy.with_suffix(".lock")):
        if not copy.exists():
            _migrate(draft := copy.with_suffix(".draft"))
            draft.replace(copy)
    return copy


def copy_to(home):
    home.mkdir(mode=0o700, exist_ok=True)
    shutil.copy(file(), home / NAME)


@contextmanager
def in_memory():
    """Fills the database that Django's tests use, so that their own migration finds nothing to do."""
    with closing(sqlite3.connect(TEST_DATABASE, uri=True)) as memory:
        with closing(sqlite3.connect(f"file:{file()}?immutable=1", uri=True)) as source:
            source.backup(memory)
        yield


def _migrate(target):
    with tempfile.TemporaryDirectory() as home:
        environment = os.environ | {"SECONDKEY_HOME": home, "DATABASE_URL": ""}
        subprocess.run([COMMAND, "migrate", "--skip-checks", "-v0"], env=environment, cwd=home, check=True)
        with closing(sqlite3.connect(Path(home, NAME))) as made, closing(sqlite3.connect(target)) as copy:
            made.backup(copy)


def _fingerprint():
    """Changes with any migration, model or library."""
    files = [file for part in ("migrations/*", "models", "models/*") for file in ROOT.glob(f"*/{part}.py")]
    contents = [file.read_bytes() for file in [ROOT / "uv.lock", *sorted(files)]]
    return hashlib.sha256(repr([sys.prefix, contents]).encode()).hexdigest()
