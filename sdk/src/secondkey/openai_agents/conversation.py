from collections.abc import Iterator
from typing import Any

from agents import ItemHelpers, RunState, ToolApprovalItem

from secondkey.transcripts import Said


def messages_in(state: RunState[Any]) -> Iterator[Said]:
    """Only the SDK's private interface gives a saved state's messages."""
    made = [each.to_input_item() for each in state._generated_items if not isinstance(each, ToolApprovalItem)]
    for item in [*ItemHelpers.input_to_new_input_list(state._original_input), *made]:
        match item:
            case {"role": str(role), "content": content}:
                yield role, content
            case {"type": "function_call_output", "output": output}:
                yield "tool", output
