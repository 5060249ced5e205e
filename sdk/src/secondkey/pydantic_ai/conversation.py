from collections.abc import Iterator, Sequence

from pydantic_ai import ModelMessage, SystemPromptPart, TextPart, ToolReturnPart, UserPromptPart

from secondkey.transcripts import Said


def messages_in(history: Sequence[ModelMessage]) -> Iterator[Said]:
    for part in (part for message in history for part in message.parts):
        match part:
            case SystemPromptPart():
                yield "system", part.content
            case UserPromptPart(content=str(text)):
                yield "user", text
            case UserPromptPart():
                yield "user", [each if isinstance(each, str) else f"[{each.kind}]" for each in part.content]
            case TextPart():
                yield "assistant", part.content
            case ToolReturnPart():
                yield "tool", part.model_response_str()
