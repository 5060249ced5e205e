"""The body of a successful HTTP reply as a result."""

from base64 import b64encode
from contextlib import suppress
from typing import Any, NamedTuple

from core import documents
from core.errors import Invalid
from core.outbound import Reply, Unclear
from tools.runners.base import read_result, shortened


class Binary(NamedTuple):
    """A body that is not text, such as a PDF."""

    reply: Reply

    def as_result(self) -> dict[str, str]:
        return {"content_type": self.reply.content_type, "body_base64": b64encode(self.reply.body).decode()}


def is_binary(reply: Reply) -> bool:
    """Whether the body is neither text in its declared charset, nor JSON."""
    with suppress(ValueError, LookupError):
        return "\0" in reply.text and not _is_json(reply)
    return not _is_json(reply)


def _is_json(reply: Reply) -> bool:
    """JSON may be UTF-16, whatever its header says."""
    with suppress(Invalid):
        return documents.decode(reply.body).lstrip().startswith(("{", "["))
    return False


def content_of(reply: Reply) -> Any | Binary:
    """Its JSON, or else its text. An empty body is None."""
    if not reply.is_whole:
        return shortened(reply.beginning(40_000))
    if not reply.body.strip():
        return None
    try:
        return read_result(documents.decode(reply.body))
    except Invalid as error:
        if "json" in reply.content_type.lower():
            # It was cut off, or something other than the tool wrote it.
            raise Unclear(f"The reply was HTTP {reply.status}, but unreadable. {error.detail}") from None
    try:
        return reply.text
    except (ValueError, LookupError):
        return Binary(reply)
