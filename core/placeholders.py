"""`{{name.field[0]}}` in text and in JSON. A value is put in once, and never expanded again."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from django.conf import settings

from core import exactjson
from core.display import as_text
from core.errors import Invalid, Path, suggest

PLACEHOLDER = re.compile(r"\{\{\s*([\w-]+(?:\.[\w-]+|\[[0-9]{1,9}\])*)\s*\}\}")
_PIECE = re.compile(rf"\\\{{\{{|{PLACEHOLDER.pattern}|\{{\{{(?!\{{)")


class Reference(NamedTuple):
    text: str

    def __str__(self) -> str:
        return "{{" + self.text + "}}"

    @property
    def parts(self) -> list[str]:
        return re.findall(r"[\w-]+", self.text)

    def look_up(self, values: Mapping[str, Any]) -> Any:
        value: Any = values
        for depth, part in enumerate(self.parts):
            if isinstance(value, Mapping) and part in value:
                value = value[part]
            elif isinstance(value, list) and re.fullmatch("[0-9]{1,9}", part) and int(part) < len(value):
                value = value[int(part)]
            elif depth == 0:
                raise Missing(f'{self} is missing: there is no value called "{part}" here.')
            else:
                hint = suggest(part, list(value)[:200]) if value and isinstance(value, Mapping) else ""
                raise Missing(
                    f'{self} is missing: {".".join(self.parts[:depth])} has no "{part}". {hint}'.strip()
                )
        return value


class Missing(Invalid):
    code = "missing_value"


def split(text: str) -> list[str | Reference]:
    """Literal text and references, in order. A backslash before {{ makes it literal."""
    pieces: list[str | Reference] = []
    position = 0
    for match in _PIECE.finditer(text):
        if match[0] == "{{":
            raise Invalid(f'"{text[match.start() :][:40]}" is not a placeholder such as {{{{step.field}}}}.')
        pieces += [text[position : match.start()], Reference(match[1]) if match[1] else "{{"]
        position = match.end()
    return [piece for piece in [*pieces, text[position:]] if piece != ""]


def texts(template: Any) -> Iterator[tuple[Path, str]]:
    return ((path, leaf) for path, leaf in exactjson.leaves(template) if isinstance(leaf, str))


def references(template: Any) -> list[Reference]:
    return [piece for _, text in texts(template) for piece in split(text) if isinstance(piece, Reference)]


def render(
    template: Any, values: Mapping[str, Any], *, missing: Callable[[Reference], Any] | None = None
) -> Any:
    """A string that is one placeholder keeps the value's type. Without `missing`, a gap raises Missing.

    It raises Invalid as soon as the values pass the size limit, since a template can repeat a large one.
    """
    size = 0

    def value_of(piece: str | Reference) -> Any:
        nonlocal size
        if isinstance(piece, str):
            return piece
        try:
            value = piece.look_up(values)
        except Missing:
            if missing is None:
                raise
            return missing(piece)
        if template != str(piece):  # One value alone is not copied.
            size += len(as_text(value))
            check_size(size)
        return value

    def filled(part: Any) -> Any:
        if isinstance(part, dict):
            return {key: filled(item) for key, item in part.items()}
        if isinstance(part, list):
            return [filled(item) for item in part]
        if not isinstance(part, str):
            return part
        pieces = [value_of(piece) for piece in split(part)]
        return pieces[0] if len(pieces) == 1 else "".join(map(as_text, pieces))

    return filled(template)


def check_size(size: int) -> None:
    if size > (limit := settings.SECONDKEY_MAX_BODY_BYTES):
        raise Invalid(f"With its values filled in, this is over {limit:,} bytes (SECONDKEY_MAX_BODY_BYTES).")


def shown_as_missing(reference: Reference) -> str:
    return f"(missing: {reference.text})"
