"""Text as HTML, with a badge on whatever could mislead its reader."""

import json
import re
import unicodedata

from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe

from core import display

MAX_BADGES = 1000
BLANK_LINES = re.compile(r"\n(?:[^\S\n]*\n){3}(?:\s*\n)?")
ESCAPED_NOTE = mark_safe(
    '<span class="sk-hidden">Too many hidden characters to mark, so all but plain ASCII is escaped</span>'
)


class TooManyMarks(Exception):
    """A badge is 70 times the size of its character, and thousands of them tell the reader nothing."""


class Marker:
    """For the texts of one value, which share one allowance of badges."""

    def __init__(self) -> None:
        self.badges = 0

    def html(self, text: str) -> SafeString:
        html: str = escape(text)
        if not (text.isascii() and text.isprintable()):
            html = display.mark_look_alikes(html, lambda letter: letter + self._character(letter))
            html = display.HIDDEN.sub(lambda match: self._character(match[0]), html)
            html = BLANK_LINES.sub(self._blank_lines, html)
        return mark_safe(html)

    def _character(self, character: str) -> str:
        self._count()
        name = unicodedata.name(character, "invisible character").capitalize()
        return f'<span class="sk-hidden" title="{name}">{display.code_point(character)}</span>'

    def _blank_lines(self, run: re.Match[str]) -> str:
        """A wall of them would push the rest out of sight."""
        self._count()
        return f'\n<span class="sk-hidden">{run[0].count(chr(10)) - 1} blank lines</span>\n'

    def _count(self) -> None:
        self.badges += 1
        if self.badges > MAX_BADGES:
            raise TooManyMarks


def as_ascii(text: str) -> SafeString:
    """The same JSON in printable ASCII, in which nothing can hide."""
    # Encoding it again escapes its own backslashes, quotes and line ends too, so those are put back.
    escaped = json.dumps(text.replace("\\", "\0"))[1:-1]
    return escape(escaped.replace('\\"', '"').replace("\\n", "\n").replace("\\u0000", "\\"))
