"""Turning an agent's data into text that is safe to put before a person."""

import re
from collections.abc import Callable
from typing import Any

import regex

from core import exactjson
from core.errors import dotted

# What draws nothing, changes direction or passes for a space. Not: tabs, line ends, what builds an
# emoji, or the half space inside a Persian word.
HIDDEN = regex.compile(
    r"[[\p{Cc}\p{Cf}\p{Cs}\p{Co}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]--[\t\n \xa0\u3000]]"
    r"(?<!\r(?=\n)|\p{Extended_Pictographic}\ufe0f"
    r"|[\p{Extended_Pictographic}\p{Emoji_Modifier}]\ufe0f?\u200d(?=\p{Extended_Pictographic})"
    r"|\p{Arabic}\u200c(?=\p{Arabic}))",
    regex.VERSION1,
)
LOOK_ALIKE = regex.compile(
    r"[\p{Cyrillic}\p{Greek}\p{Coptic}\p{Armenian}\p{Cherokee}\p{Lisu}"
    r"\u0131\u0251\u0261\u2024\u2102-\u217f\uff21-\uff5a\U0001d400-\U0001d7ff]"
)
_IN_WORD = r"[\w.@\u2024-]"
MIXED_WORD = regex.compile(
    rf"(?<!{_IN_WORD})(?={_IN_WORD}*?[A-Za-z])(?={_IN_WORD}*?[^\x00-\x7f]){_IN_WORD}++"
)
SPACES = re.compile(r"[ \t\n\xa0\u3000]{2,}")
MARKED_TWICE = re.compile(r"(?<=[^\x00-\x7f])(\[U\+[0-9A-F]+\])\1")

SECRET_NAME = re.compile(
    r"secret|token|passw|passphrase|credential|authorization|cookie|(api|access|private).?key|card|cvv|iban|ssn",
    re.IGNORECASE,
)
SECRET_VALUE = re.compile(r"(?<![\w-])(?=[\w-]*[0-9])(?=[\w-]*[A-Za-z])[\w-]{24,}", re.ASCII)
WITHHELD = "(withheld)"
MAX_ERROR_CHARS = 2000


def mark_look_alikes(text: str, mark: Callable[[str], str]) -> str:
    """Mark letters that look Latin in a word that also has real Latin letters.

    Plain Russian is left alone.
    """

    def in_word(word: regex.Match[str]) -> str:
        return LOOK_ALIKE.sub(lambda letter: mark(letter[0]), word[0])

    return MIXED_WORD.sub(in_word, text) if not text.isascii() and LOOK_ALIKE.search(text) else text


def code_point(character: str) -> str:
    return f"U+{ord(character):04X}"


def exposed(text: str) -> str:
    if text.isascii() and text.isprintable():
        return text
    text = mark_look_alikes(text, lambda letter: f"{letter}[{code_point(letter)}]")
    text = MARKED_TWICE.sub(r"\1", text)  # A line is often built from pieces that were exposed already.
    return HIDDEN.sub(lambda match: f"[{code_point(match[0])}]", text)


def one_line(text: str, limit: int) -> str:
    if len(text) > 10 * limit:  # Marking what will be cut off anyway could take seconds.
        text = SPACES.sub(" ", text.replace("\r\n", " "))[: 10 * limit]
    line = " ".join(exposed(text).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def as_error(message: str) -> str:
    """An error's text as it is stored."""
    text = exactjson.storable(message)
    return text if len(text) <= MAX_ERROR_CHARS else text[:MAX_ERROR_CHARS] + "…"


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else exactjson.dumps(value)


def without_secrets(text: str) -> str:
    return SECRET_VALUE.sub(WITHHELD, text)


def glimpse(text: str, limit: int) -> str:
    """The beginning of any text as one line, without what looks like a credential. A cut always shows."""
    beginning = " ".join(text.split(maxsplit=limit))[: limit * 4]
    line = one_line(without_secrets(beginning), limit)
    is_cut = len(beginning) == limit * 4
    return line + "…" if is_cut and not line.endswith("…") else line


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
        safe = WITHHELD if SECRET_NAME.search(name) else glimpse(text, width)
        whole = whole and safe == text
        shown.append((one_line(name, 60), safe))
    return shown, whole
