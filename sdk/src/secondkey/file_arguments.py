"""Bytes and open files among a decorated function's arguments.

Each is read once, at the call. The reviewer gets those bytes as an attachment, and so does the function.
"""

import hashlib
import io
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from secondkey.attachment import name_of

LONGEST_TEXT = 100_000
NOT_PLAIN_TEXT = re.compile(rb"\A%PDF-|\x00")


@dataclass(frozen=True)
class FileArgument:
    """What stands for a file in the arguments."""

    file: str
    size: int
    sha256: str


class FileArguments:
    def __init__(self) -> None:
        self.contents: dict[FileArgument, bytes] = {}
        self._builders: dict[FileArgument, Callable[[], Any]] = {}

    def take(self, value: Any, place: str) -> Any:
        """Return the value with a FileArgument in the place of each file. With none, return it as it is."""
        if _is_file(value):
            return self._hold(value, place)
        return _mapped(value, lambda key, item: self.take(item, f"{place}.{key}"))

    def restore(self, value: Any) -> Any:
        if not isinstance(value, FileArgument):
            return _mapped(value, lambda _, item: self.restore(item))
        if value not in self._builders:
            raise TypeError(f"the file {value.file!r} cannot be edited")
        return self._builders[value]()

    def _hold(self, value: Any, place: str) -> FileArgument:
        kind = type(value) if isinstance(value, bytes | bytearray | memoryview) else None
        read, name = bytes(value) if kind else _read(value), getattr(value, "name", None)
        content = read.encode(errors="surrogateescape") if isinstance(read, str) else read
        held = FileArgument(
            (name_of(value) or place)[-255:], len(content), hashlib.sha256(content).hexdigest()
        )
        self.contents[held] = content
        self._builders[held] = lambda: kind(content) if kind else _in_memory(read, name)
        return held


def schema_fixing(value: Any) -> dict[str, Any]:
    """A schema that keeps an edit away from the files in this value."""
    if isinstance(value, FileArgument):
        return {"const": asdict(value)}
    members = value.items() if type(value) is dict else ()
    fixed = {key: schema for key, item in members if isinstance(key, str) and (schema := schema_fixing(item))}
    return {"properties": fixed} if fixed else {}


def _is_file(value: Any) -> bool:
    if isinstance(value, bytes):
        return not _is_short_text(value)
    # A NamedTemporaryFile only wraps a file.
    is_stream = isinstance(value, io.IOBase) or isinstance(getattr(value, "file", None), io.IOBase)
    return isinstance(value, bytearray | memoryview) or (is_stream and _can_be_read(value))


def _can_be_read(stream: Any) -> bool:
    return hasattr(stream, "readable") and stream.readable()


def _is_short_text(content: bytes) -> bool:
    """Such bytes are shown as text, which rules can read and a reviewer can edit."""
    if len(content) > LONGEST_TEXT or NOT_PLAIN_TEXT.search(content):
        return False
    try:
        content.decode()
    except UnicodeDecodeError:
        return False
    return True


def _read(stream: Any) -> bytes | str:
    """Leave its position as it was, so that the caller can try the call again."""
    position = stream.tell() if stream.seekable() else None
    content = stream.read()
    if position is not None:
        stream.seek(position)
    return content


def _in_memory(content: bytes | str, name: Any) -> Any:
    copy: Any = io.StringIO(content, newline="") if isinstance(content, str) else io.BytesIO(content)
    if isinstance(name, str):
        copy.name = name
    return copy


def _mapped(value: Any, change: Callable[[Any, Any], Any]) -> Any:
    if type(value) not in (dict, list, tuple):
        return value
    members = value if isinstance(value, dict) else dict(enumerate(value))
    changed = {key: change(key, item) for key, item in members.items()}
    if all(changed[key] is item for key, item in members.items()):
        return value
    return changed if isinstance(value, dict) else type(value)(changed.values())
