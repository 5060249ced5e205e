"""What a search looks through, for one review."""

from collections.abc import Iterable, Iterator
from typing import Any

from core import exactjson, payloads
from core.names import fold
from reviews.masking import for_people
from reviews.models import Review, SearchText
from tools.secrets import Scrubber

MAX_CHARS = 1_000_000
NAMES = ("tool", "agent_name", "on_behalf_of", "run_id", "decided_by")
CALL = ("summary", "reason", "arguments", "original_arguments")
PUBLIC = (*NAMES, *CALL, *payloads.columns(Review, payloads.BACKGROUND), "transcript")
PRIVATE = ("private_summary", "facts")
COLUMNS = (*PUBLIC, *PRIVATE, "created_at", "attachments", "secret_fields", "run_secrets")


def search_text_of(review: Review) -> SearchText:
    scrubber = Scrubber(review.secrets)
    shown = for_people(review, scrubber)
    files = [each["name"] for each in shown.attachments or []]
    public = _words([review.pk.hex[:8], files, *(getattr(shown, name) for name in PUBLIC)], scrubber)
    private = _words([getattr(shown, name) for name in PRIVATE], scrubber)
    text = f"{public} {private}".rstrip()
    return SearchText(review_id=review.pk, created_at=review.created_at, text=text, public_length=len(public))


def _words(values: list[Any], scrubber: Scrubber) -> str:
    if not any(values):
        return ""
    # A page shows an argument that repeats a secret, but a search must not find it.
    text = scrubber.scrub(" ".join(_beginning(_texts(values))))
    return fold(exactjson.storable(" ".join(dict.fromkeys(text[:MAX_CHARS].split()))))


def _texts(values: list[Any]) -> Iterator[str]:
    for value in filter(None, values):
        for scalar in (value,) if isinstance(value, str) else exactjson.scalars(value):
            if not (scalar is None or (text := str(scalar)).startswith("data:image/")):
                yield text


def _beginning(texts: Iterable[str]) -> Iterator[str]:
    """Whole texts only, since a secret that is cut in two would not be masked."""
    room = MAX_CHARS
    for text in texts:
        yield text
        if (room := room - len(text) - 1) <= 0:
            return
