"""Slack's documented limits on blocks and views. slack-sdk's own models check most, and this the rest."""

import json

from slack_sdk.errors import SlackObjectFormationError
from slack_sdk.models.blocks import Block
from slack_sdk.models.views import View

MOST_JSON_CHARS = 13_000  # Not documented, but people meet msg_blocks_too_long just above it.
LONGEST = {"header": 150, "section": 3000, "button": 75}


def parts(value):
    """Every object inside."""
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from parts(each)


def fault_in_message(blocks):
    if len(json.dumps(blocks, ensure_ascii=False)) > MOST_JSON_CHARS:
        return "msg_blocks_too_long"
    return "invalid_blocks" if len(blocks) > 50 or _is_wrong(blocks) else None


def fault_in_view(view):
    try:
        View(**view).validate_json()
    except SlackObjectFormationError:
        return "invalid_arguments"
    return "invalid_arguments" if _is_wrong(view["blocks"]) else None


def _is_wrong(blocks):
    try:
        for block in blocks:
            Block.parse(block).to_dict()
    except (SlackObjectFormationError, AttributeError):
        return True
    ids = [block["block_id"] for block in blocks if "block_id" in block]
    return len(ids) != len(set(ids)) or not all(map(_fits, parts(blocks)))


def _fits(part):
    match part:
        case {"type": "plain_text" | "mrkdwn", "text": text}:
            return 0 < len(text) <= 3000
        case {"type": "actions", "elements": elements}:
            return 0 < len(elements) == len({each["action_id"] for each in elements})
        case {"type": "plain_text_input"}:
            return max(part.get("max_length", 0), len(part.get("initial_value", ""))) <= 3000
        case {"options": options}:
            most = 10 if part["type"] == "radio_buttons" else 100
            chosen = [*part.get("initial_options", []), *filter(None, [part.get("initial_option")])]
            is_distinct = 0 < len({each["value"] for each in options}) == len(options) <= most
            return is_distinct and all(each in options for each in chosen)
        case {"type": kind, "text": {"text": text}} if kind in LONGEST:
            return len(text) <= LONGEST[kind]
    return True
