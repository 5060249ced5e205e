"""Turning an agent's data into text that is safe to put before a person."""

import re
import sys
import unicodedata
from collections.abc import Callable
from functools import cache
from itertools import groupby
from typing import Any

import regex

from core import exactjson
from core.errors import dotted

# Letters and marks that draw nothing, which their Unicode categories do not give away.
BLANKS = "\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0e\uffa0\U000e0100-\U000e01ef"
HIDDEN_CATEGORIES = {"Cc", "Cf", "Cs", "Co", "Zl", "Zp"}

WORD = regex.compile(r"[\w.@]+")
MARKED_TWICE = re.compile(r"(?<=[^\x00-\x7f])(\[U\+[0-9A-F]+\])\1")
LATIN = regex.compile("[A-Za-z]")
LOOK_ALIKE = regex.compile(
    r"[\p{Cyrillic}\p{Greek}\p{Armenian}\p{Cherokee}\p{Lisu}\u0251\u0261\uff21-\uff5a\U0001d400-\U0001d7ff]"
)

SECRET_NAME = re.compile(
    r"secret|token|passw|passphrase|credential|authorization|cookie|(api|access|private).?key|card|cvv|iban|ssn",
    re.IGNORECASE,
)
SECRET_VALUE = re.compile(r"(?<![\w-])(?=[\w-]*[0-9])(?=[\w-]*[A-Za-z])[\w-]{24,}", re.ASCII)
WITHHELD = "(withheld)"


@cache
def hidden_characters() -> re.Pattern[str]:
    """Characters that are invisible or change the direction of text. Tabs and line ends are not."""
    ranges = []
    codes = range(sys.maxunicode + 1)
    for hidden, run in groupby(codes, lambda code: unicodedata.category(chr(code)) in HIDDEN_CATEGORIES):
        if hidden:
            members = list(run)
            ranges.append(f"\\U{members[0]:08x}-\\U{members[-1]:08x}")
    return re.compile(f"(?![\t\n]|\r\n)[{''.join(ranges)}{BLANKS}]")


def mark_look_alikes(text: str, mark: Callable[[str], str]) -> str:
    """Letters that pass for Latin ones, in a word that has Latin ones. Plain Russian is left alone."""

    def in_word(word: regex.Match[str]) -> str:
        if not LATIN.search(word[0]):
            return word[0]
        return LOOK_ALIKE.sub(lambda letter: mark(letter[0]), word[0])

    return WORD.sub(in_word, text) if not text.isascii() and LOOK_ALIKE.search(text) else text


def code_point(character: str) -> str:
    return f"U+{ord(character):04X}"


def exposed(text: str) -> str:
    if text.isascii() and text.isprintable():
        return text
    text = mark_look_alikes(text, lambda letter: f"{letter}[{code_point(letter)}]")
    text = MARKED_TWICE.sub(r"\1", text)  # A line is often built from pieces that were exposed already.
    return hidden_characters().sub(lambda match: f"[{code_point(match[0])}]", text)


def one_line(text: str, limit: int) -> str:
    line = " ".join(exposed(text).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else exactjson.dumps(value)


def without_secrets(text: str) -> str:
    return SECRET_VALUE.sub(WITHHELD, text)


def excerpt(value: Any, *, rows: int, width: int) -> tuple[list[tuple[str, str]], bool]:
    """The first fields of a value, for mail and lists, and whether that is all of it.

    What looks like a credential is withheld, since mail travels further than the review's page.
    """
    shown: list[tuple[str, str]] = []
    whole = True
    for path, leaf in exactjson.leaves(value) if value not in (None, {}) else ():
        if len(shown) == rows:
            return shown, False
        name, text = dotted(path), as_text(leaf)
        safe = WITHHELD if SECRET_NAME.search(name) else one_line(without_secrets(text[: width * 4]), width)
        whole = whole and safe == text
        shown.append((one_line(name, 60), safe))
    return shown, whole
