import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import IO, Any, Self

Content = bytes | bytearray | memoryview | IO[Any] | os.PathLike[str]


@dataclass(frozen=True)
class Attachment:
    """A file on the server. Put it, or its `id`, in a proposal's `attachments`."""

    id: str
    name: str
    media_type: str
    size: int
    sha256: str

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        return cls(*(data[each.name] for each in fields(cls)))


def id_of_attachment(attachment: Attachment | str) -> str:
    return attachment.id if isinstance(attachment, Attachment) else attachment


def name_of(content: Any) -> str:
    """Without its folder. Empty if it has no name."""
    path = content if isinstance(content, os.PathLike) else getattr(content, "name", "")
    return Path(path).name if isinstance(path, str | os.PathLike) else ""


def bytes_of(content: Content) -> bytes:
    if isinstance(content, os.PathLike):
        return Path(content).read_bytes()
    if isinstance(content, str):
        raise TypeError("Give bytes, an open file or a pathlib.Path. Text could be a path, or the content.")
    read = content if isinstance(content, bytes | bytearray | memoryview) else content.read()
    return read.encode() if isinstance(read, str) else bytes(read)
