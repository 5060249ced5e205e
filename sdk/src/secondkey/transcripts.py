"""The last messages of a framework's conversation, as a proposal's `transcript`."""

from collections import deque
from collections.abc import Iterable
from typing import Any

from secondkey import values
from secondkey.review import Message

MAX_MESSAGES = 1000
MAX_MESSAGE_CHARS = 20_000
MAX_BYTES = 1_000_000
ROLES = {"human": "user", "ai": "assistant", "developer": "system"}

Said = tuple[str, Any]  # A role, and a message's content as its framework holds it.


def last(count: int, conversation: Iterable[Said]) -> list[Message]:
    """Long ones are cut and old ones dropped, so that a transcript never gets its call refused."""
    texts = ((role, text_of(content)) for role, content in conversation)
    kept = deque(((role, text) for role, text in texts if text.strip()), max(0, min(count, MAX_MESSAGES)))
    messages: list[Message] = []
    room = MAX_BYTES
    for role, text in reversed(kept):
        message = Message(role=ROLES.get(role, role)[:50] or "unknown", text=_cut(text))
        if (room := room - len(values.dumps(message))) < 0:
            break
        messages.append(message)
    return messages[::-1]


def text_of(content: Any) -> str:
    """A tool call is left out, since its arguments can hold a secret. So is a model's reasoning."""
    match content:
        case None | {"type": "tool_use" | "tool_call" | "function_call" | "thinking" | "reasoning"}:
            return ""
        case str(text) | {"type": _, "text": str(text)} | {"type": "refusal", "refusal": str(text)}:
            return text
        case list() | tuple():
            return "\n".join(filter(None, map(text_of, content)))
        case {"type": str(kind)}:
            return f"[{kind}]"
    return values.dumps(values.to_json(content, "message", lenient=True))


def _cut(text: str) -> str:
    # The server refuses half of a surrogate pair, and cannot store NUL.
    text = text.encode(errors="replace").decode().replace("\0", "\ufffd")
    extra = len(text) - MAX_MESSAGE_CHARS
    return f"{text[:MAX_MESSAGE_CHARS]}… [{extra:,} more characters]" if extra > 0 else text
