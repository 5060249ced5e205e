from collections.abc import Iterator
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.types import PregelTask, StateSnapshot

from secondkey.transcripts import Said


def messages_before(task: PregelTask, state: StateSnapshot) -> Iterator[Said]:
    """The `messages` of the innermost paused graph that has any."""
    messages, inner = _messages(state), task.state
    while isinstance(inner, StateSnapshot):
        messages = _messages(inner) or messages
        inner = next((each.state for each in inner.tasks if each.interrupts), None)
    for message in messages:
        match message:
            case BaseMessage():
                yield getattr(message, "role", message.type), message.content
            case {"role": str(role), "content": content} | (str(role), content):
                yield role, content
            case str():
                yield "user", message


def _messages(state: StateSnapshot) -> list[Any]:
    found = state.values.get("messages") if isinstance(state.values, dict) else state.values
    return found if isinstance(found, list) else []
