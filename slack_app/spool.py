"""Storing a click in time. SQLite has one lock for all writers. While it is held, a click waits in a file."""

import os
from collections.abc import Collection
from pathlib import Path
from uuid import UUID

from django.conf import settings
from django.db import OperationalError, connection

from core import exactjson
from slack_app.models import Click

PATIENCE_MS = 1000
COLUMNS = [
    *("key", "team_id", "member_id", "member_team_id", "conversation", "message_ts", "trigger_id", "action"),
    *("review_id", "post_id", "payload_hash", "created_at"),
]


def store(click: Click) -> None:
    """A repeat of a stored click is dropped."""
    if connection.vendor != "sqlite":
        _insert(click)
        return
    # Behind those that wait already, or an undo could overtake its approval.
    if waiting() or not _insert_in_time(click):
        _write(click)


def waiting() -> list[Path]:
    return sorted(_folder().glob("*.json"))


def load() -> None:
    """Move the waiting clicks into the database, oldest first."""
    for file in waiting():
        try:
            text = file.read_text(encoding="utf-8")
        except FileNotFoundError:
            continue  # Another thread has moved it.
        _insert(Click(**exactjson.loads(text)))
        file.unlink(missing_ok=True)


def discard(review_ids: Collection[UUID] | None = None) -> None:
    """Delete the clicks on these reviews, or all of them. That includes what a crash left half written."""
    ids = None if review_ids is None else set(map(str, review_ids))
    for file in _folder().glob("*"):
        if ids is None or file.stem.rpartition("_")[2] in ids:
            file.unlink(missing_ok=True)


def _insert(click: Click) -> None:
    Click.objects.bulk_create([click], ignore_conflicts=True)


def _insert_in_time(click: Click) -> bool:
    with connection.cursor() as cursor:
        [usual] = cursor.execute("PRAGMA busy_timeout").fetchone()
        cursor.execute(f"PRAGMA busy_timeout = {PATIENCE_MS}")
        try:
            _insert(click)
        except OperationalError:
            return False
        finally:
            cursor.execute(f"PRAGMA busy_timeout = {usual}")
    return True


def _write(click: Click) -> None:
    values = {name: (value := getattr(click, name)) and str(value) for name in COLUMNS}
    _folder().mkdir(mode=0o700, exist_ok=True)
    draft = _folder() / f"{click.created_at:%Y%m%d%H%M%S%f}_{click.key}_{click.review_id}.part"
    draft.touch(mode=0o600)
    with draft.open("w", encoding="utf-8") as file:
        file.write(exactjson.dumps(values | {"typed": click.typed}))
        file.flush()
        os.fsync(file.fileno())
    draft.rename(draft.with_suffix(".json"))


def _folder() -> Path:
    return settings.SECONDKEY_HOME / "slack-clicks"
