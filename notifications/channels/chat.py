"""Slack and Teams, by incoming webhook. Text goes only where neither reads markup or mentions."""

import html
from typing import Any

from core import exactjson
from core.display import one_line
from core.outbound import CallError
from notifications.channels import webhook
from notifications.models import Delivery
from notifications.notices import Content, Undeliverable

FINAL_STATUSES = {400, 401, 403, 404, 413}


def to_slack(delivery: Delivery, content: Content) -> None:
    blocks = [
        {"type": "section", "text": {"type": "plain_text", "text": _escaped(line), "emoji": False}}
        for line in _lines(content)
    ]
    blocks.append(
        {"type": "section", "text": {"type": "mrkdwn", "text": f"<{content.url}|Open in Secondkey>"}}
    )
    fallback = {"text": _escaped(one_line(content.title, 300)), "mrkdwn": False, "unfurl_links": False}
    _post(delivery, fallback | {"blocks": blocks})


def to_teams(delivery: Delivery, content: Content) -> None:
    # A TextRun, unlike a TextBlock, is not read as Markdown.
    card: dict[str, Any] = {
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": [
            {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": line}]}
            for line in _lines(content)
        ],
        "actions": [{"type": "Action.OpenUrl", "title": "Open in Secondkey", "url": content.url}],
    }
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    _post(delivery, {"type": "message", "attachments": [attachment]})


def _post(delivery: Delivery, message: dict[str, Any]) -> None:
    """A chat says in its reply why it refuses, as with Slack's "channel_not_found"."""
    reply = webhook.post(delivery, exactjson.dumps(message))
    try:
        reply.check()
    except CallError as error:
        if reply.status in FINAL_STATUSES:
            raise Undeliverable(str(error)) from None
        raise


def _lines(content: Content) -> list[str]:
    lines = [content.title, *(item.title for item in content.context.get("items", [])[:10])]
    if content.deadline:
        lines.append(f"The deadline is {content.deadline:%d %b %Y, %H:%M} UTC.")
    return [one_line(line, 300) for line in lines]


def _escaped(text: str) -> str:
    return html.escape(text, quote=False)
