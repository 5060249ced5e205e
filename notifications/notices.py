"""The kinds of notice. Other apps register a function for each, which writes its content or skips it."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

from core.display import exposed


class Content(NamedTuple):
    title: str
    template: str  # Under templates/emails/, without .txt or .html.
    context: dict[str, Any]
    url: str = ""  # Only a notice with a link can be folded into a digest.
    deadline: datetime | None = None
    urgent: bool = False


def letter(
    title: str,
    kicker: str,
    news: str,
    *,
    reason: str = "",
    items: Sequence[str] = (),
    next_step: str,
    button: tuple[str, str],
) -> Content:
    """The plainest email: what happened, why, and what to do. `button` is a label and a link."""
    context = {
        "kicker": kicker,
        "news": news,
        "reason": exposed(reason),
        "items": items,
        "next_step": next_step,
    }
    return Content(title, "letter", context | {"button": button[0], "link": button[1]})


# Takes the subject's id and the person, who is None for a chat. Returning None says that it is no longer due.
Writer = Callable[[str, Any], Content | None]
W = TypeVar("W", bound=Writer)

writers: dict[str, Writer] = {}

# For webhooks, by the first word of an event's type: the subject with this id, as the API shows it.
describers: dict[str, Callable[[str], Any]] = {}

# The types of event that a webhook can ask for.
event_types: list[str] = []


def register(notice: str) -> Callable[[W], W]:
    def add(writer: W) -> W:
        writers[notice] = writer
        return writer

    return add


class Undeliverable(Exception):
    """The receiver has refused for good. Any other error is retried."""
