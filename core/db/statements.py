"""SQL that runs again and again. PostgreSQL parses and plans it once for each connection."""

import re
from collections.abc import Sequence
from itertools import count
from typing import Any

from django.db.backends.utils import CursorWrapper

PLACEHOLDER = re.compile("%[s%]")


class Statement:
    def __init__(self, sql: str) -> None:
        numbers = count(1)
        self.sql = sql
        self.numbered = PLACEHOLDER.sub(lambda found: f"${next(numbers)}" if found[0] == "%s" else "%", sql)

    def run(self, database: Any, parameters: Sequence[Any]) -> CursorWrapper:
        """Read the cursor at once, and leave it open."""
        if database.vendor == "postgresql":
            return database.run_prepared(self.numbered, parameters)
        (cursor := database.cursor()).execute(self.sql, parameters)
        return cursor
