"""The `pattern` keyword.

The validator's own would refuse Python's syntax, and would not match "José" with `\\w`. Stored schemas
rely on both.
"""

from functools import lru_cache
from typing import Any

import regex

# An escape, a class or a "$". Inside a class, "$" is a plain character.
TOKEN = regex.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\$", regex.DOTALL)
ESCAPE = regex.compile(r"\\.", regex.DOTALL)
MULTILINE = regex.compile(r"\(\?[a-zA-Z]*m")
ASCII_DIGITS = {r"\d": r"\p{posix_digit}", r"\D": r"\P{posix_digit}"}


@lru_cache(maxsize=256)
def compiled(pattern: str) -> regex.Pattern[str]:
    """As in JavaScript, a digit is 0 to 9, and "$" does not match before a last line end."""
    end = "$" if MULTILINE.search(pattern) else r"\Z"

    def translated(token: regex.Match[str]) -> str:
        if token[0] == "$":
            return end
        return ESCAPE.sub(lambda escape: ASCII_DIGITS.get(escape[0], escape[0]), token[0])

    return regex.compile(TOKEN.sub(translated, pattern))


class Pattern:
    def __init__(self, parent_schema: dict[str, Any], value: Any, schema_path: list[str | int]) -> None:
        self.search = compiled(value).search

    def validate(self, instance: Any) -> None:
        if isinstance(instance, str) and not self.search(instance):
            raise ValueError("no match")
