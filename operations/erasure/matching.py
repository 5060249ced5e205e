"""Whether something holds a text, in any letter case and however it is escaped."""

import codecs
import html
import re
from collections.abc import Iterator
from email import message_from_bytes, policy
from typing import Any
from urllib.parse import unquote, unquote_plus

from core import exactjson, names, stand_ins
from core.errors import Invalid

SHORTEST = 3
MOST_LAYERS = 3  # JSON in a string in JSON, and so on.
ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|(.))", re.DOTALL)


class Matcher:
    def __init__(self, text: str) -> None:
        self.wanted = names.fold(text)
        if len(self.wanted) < SHORTEST:
            raise Invalid(f"Give at least {SHORTEST} characters, or nearly everything would match.")

    def in_value(self, value: Any) -> bool:
        """In a text, or in any key, text or number of a JSON value."""
        if isinstance(value, str):
            return bool(value) and not stand_ins.is_one(value) and self.in_text(value)
        return value is not None and any(
            self.in_text(each if isinstance(each, str) else exactjson.dumps(each))
            for each in exactjson.scalars(value)
            if not isinstance(each, bool | None)
        )

    def in_text(self, text: str) -> bool:
        return any(self.wanted in names.fold(reading) for reading in _readings(text))

    def in_file(self, content: bytes) -> bool:
        if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return self.in_text(content.decode("utf-16", "replace"))
        try:
            return self.in_text(content.decode())
        except UnicodeDecodeError:
            return any(self.in_text(content.decode(name, "replace")) for name in ("utf-8", "cp1252"))


def text_of_mail(content: bytes) -> str:
    """Its headers and parts, decoded."""
    message: Any = message_from_bytes(content, policy=policy.default)
    parts = [part.get_content() for part in message.walk() if part.get_content_maintype() == "text"]
    return "\n".join([*(str(message[name]) for name in ("To", "Subject")), *parts])


def _readings(text: str) -> Iterator[str]:
    """The text as it stands, and without the escapes of JSON, of a URL and of HTML."""
    for _ in range(MOST_LAYERS + 1):
        yield text
        if "%" in text or "+" in text:
            yield from {unquote(text), unquote_plus(text)}
        if "&" in text:
            yield html.unescape(text)
        if "\\" not in text:
            return
        text = ESCAPE.sub(_unescaped, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _unescaped(escape: re.Match[str]) -> str:
    if escape[1]:
        return chr(int(escape[1], 16))
    return " " if escape[2] in "bfnrt" else escape[2]
