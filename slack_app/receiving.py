"""Taking a click from either transport. Slack waits three seconds, so this locks nothing and asks nobody."""

from typing import Any

from core import exactjson
from core.errors import Invalid
from reviews.models import Review
from slack_app import buttons, clicks, spool
from slack_app.models import Click
from slack_app.wording import forms

ERROR_CHARS = 300


def receive(payload: Any) -> dict[str, Any] | None:
    """Store the click, and return what the acknowledgement should say, if anything."""
    try:
        click = _click_in(payload)
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError):
        raise Invalid("This is not a click on one of Secondkey's messages.") from None
    if click is None:
        return None
    named = Review.objects.filter(pk=str(click.review_id))
    if not named.exists():
        click.review_id = None  # As after a restore. The person is told.
    elif click.typed is not None and (errors := _errors_in(click, named.get())):
        return {"response_action": "errors", "errors": errors}
    spool.store(click)
    clicks.job.hint()
    return None


def _click_in(payload: dict[str, Any]) -> Click | None:
    if payload["type"] == "block_actions":
        action, value, typed = payload["actions"][0]["action_id"], payload["actions"][0]["value"], None
    elif payload["type"] == "view_submission":
        view = payload["view"]
        action, value, typed = view["callback_id"], view["private_metadata"], forms.typed_in(view["state"])
    else:
        return None
    shown, team_id = buttons.Shown.parse(value), payload["team"]["id"]
    texts = {
        "team_id": team_id,
        "member_id": payload["user"]["id"],
        "member_team_id": payload["user"].get("team_id", team_id),
        "conversation": (payload.get("channel") or {}).get("id", ""),
        "message_ts": (payload.get("container") or {}).get("message_ts", ""),
        "trigger_id": payload.get("trigger_id", ""),
        "action": action,
        "payload_hash": shown.payload_hash,
    }
    for name, text in texts.items():
        if not text.isprintable() or len(text) > getattr(Click, name).field.max_length:
            raise ValueError(name)
    key = exactjson.digest(repr(payload))
    return Click(key=key, review_id=shown.review_id, post_id=shown.post_id, typed=typed, **texts)


def _errors_in(click: Click, review: Review) -> dict[str, str]:
    """Slack shows these beside the inputs, and keeps the form open."""
    try:
        if review.is_pending and review.payload_hash == click.payload_hash:
            forms.check(review, click.action, click.typed)
    except forms.Unfit as error:
        return {fault.path: fault.message[:ERROR_CHARS] for fault in error.faults}
    return {}
