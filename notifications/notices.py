"""The kinds of notice. Higher apps register one function for each, which words it or calls it off."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar


class Content(NamedTuple):
    title: str
    template: str  # Under templates/emails/, without .txt or .html.
    context: dict[str, Any]


# Takes the subject's id and the recipient. None means that the notice is no longer due.
Writer = Callable[[str, Any], Content | None]

W = TypeVar("W", bound=Writer)

writers: dict[str, Writer] = {}


def register(notice: str) -> Callable[[W], W]:
    def add(writer: W) -> W:
        writers[notice] = writer
        return writer

    return add


class Undeliverable(Exception):
    """The receiver's final no. Any other error is tried again."""
