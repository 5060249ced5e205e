"""The last messages of a session, from the file that an event names as `transcript_path`.

Claude Code does not promise this file's format. So a line that is not understood is left out.
"""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from secondkey import transcripts
from secondkey.review import Message

TAIL_BYTES = 8_000_000  # A long session's file is far larger, and is read for each call.


def last(count: int, path: Any) -> list[Message]:
    try:
        with Path(path).expanduser().open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - TAIL_BYTES))
            lines = file.read(TAIL_BYTES).splitlines()
    except (OSError, TypeError):
        return []  # A new session may have no file yet.
    return transcripts.last(count, (said for line in lines for said in _said_in(line)))


def _said_in(line: bytes) -> Iterator[transcripts.Said]:
    try:
        record = json.loads(line)
    except ValueError:
        return  # The first line may be cut, and the last may be half written.
    match record:
        case {"isSidechain": True} | {"isMeta": True} | {"isCompactSummary": True}:
            pass  # These have the role "user" too, though no person wrote them.
        case {"type": "user" | "assistant" as role, "message": {"content": content}}:
            for block in content if isinstance(content, list) else [content]:
                match block:
                    case {"type": "tool_result"}:
                        yield "tool", block.get("content")
                    case _:
                        yield role, block
