"""Slack's blocks. Other people's text goes only into `plain_text`, which has no markup, mention or link."""

import html
from collections.abc import Iterator
from typing import Any, NamedTuple

from core.display import one_line

Block = dict[str, Any]

SECTION_CHARS = 3000
BUTTON_CHARS = 75


class Message(NamedTuple):
    text: str  # For notifications.
    blocks: list[Block]


def escaped(text: str) -> str:
    return html.escape(text, quote=False)


def plain(text: str) -> Block:
    return {"type": "plain_text", "text": escaped(text), "emoji": False}


def label(text: str, limit: int) -> Block:
    """One line, cut so that it fits the limit once it is escaped."""
    line = one_line(text, limit)
    while len(escaped(line)) > limit:
        line = line[:-2] + "…"
    return plain(line or "…")


def markup(text: str) -> Block:
    """Only for our own words."""
    return {"type": "mrkdwn", "text": text, "verbatim": True}


def heading(title: str) -> Block:
    return {"type": "section", "text": markup(f"*{title}*")}


def line(text: str) -> Block:
    return {"type": "section", "text": label(text, SECTION_CHARS)}


def hint(*elements: Block) -> Block:
    return {"type": "context", "elements": list(elements)}


def sections(lines: list[str]) -> list[Block]:
    """All of these lines. `expand` keeps Slack from folding the end away."""
    return [{"type": "section", "text": plain(piece), "expand": True} for piece in _pieces(lines)]


def button(action: str, text: str, value: object, **more: Any) -> Block:
    return {
        "type": "button",
        "action_id": action,
        "text": label(text, BUTTON_CHARS),
        "value": str(value),
        **more,
    }


def _pieces(lines: list[str]) -> Iterator[str]:
    piece = ""
    for text in (part for each in lines for part in _parts(each)):
        if piece and len(escaped(f"{piece}\n{text}")) > SECTION_CHARS:
            yield piece
            piece = ""
        piece = f"{piece}\n{text}" if piece else text
    if piece:
        yield piece


def _parts(text: str) -> Iterator[str]:
    """A line that is too long for a section goes on in the next, marked so that it is no new field."""
    while len(escaped(text)) > SECTION_CHARS:
        end = SECTION_CHARS
        while (over := len(escaped(text[:end])) - SECTION_CHARS) > 0:
            end -= over // len("&amp;") + 1
        yield text[:end]
        text = "…" + text[end:]
    yield text
