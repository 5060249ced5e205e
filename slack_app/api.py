"""Calls to Slack's Web API. slack-sdk is imported at the first of them, since most servers make none."""

import logging
from datetime import datetime, timedelta
from functools import cache
from http.client import HTTPException
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.utils import timezone

from core import connecting, jobs, outbound

TIMEOUT_SECONDS = 8
SHORTEST_PAUSE = timedelta(seconds=2)
LONGEST_PAUSE = timedelta(minutes=5)
UNREACHABLE, RATE_LIMITED = "unreachable", "ratelimited"

# It logs the replies that it cannot read, and they can repeat a payload.
_silent = logging.Logger(__name__, logging.CRITICAL)
_paused_until: dict[str, datetime] = {}


class SlackError(Exception):
    """`code` is Slack's own, such as "channel_not_found"."""

    def __init__(self, code: str, *, needed: str = "", retry_at: datetime | None = None) -> None:
        super().__init__(f"{code} ({needed})" if needed else code)
        self.code, self.needed, self.retry_at = code, needed, retry_at

    def next_attempt(self, failing_since: datetime) -> datetime:
        """Pauses grow with the outage, as they do for mail."""
        now = timezone.now()
        return self.retry_at or now + min(max((now - failing_since) / 4, SHORTEST_PAUSE), LONGEST_PAUSE)


def is_on() -> bool:
    return bool(settings.SECONDKEY_SLACK_BOT_TOKEN)


def hears_clicks() -> bool:
    return is_on() and bool(settings.SECONDKEY_SLACK_SIGNING_SECRET or settings.SECONDKEY_SLACK_APP_TOKEN)


def takes_votes() -> bool:
    return hears_clicks() and settings.SECONDKEY_SLACK_VOTES


def client() -> Any:
    from slack_sdk import WebClient

    url = urlsplit(settings.SECONDKEY_SLACK_API_URL)
    web = WebClient(
        settings.SECONDKEY_SLACK_BOT_TOKEN,
        base_url=url.geturl().rstrip("/") + "/",
        timeout=TIMEOUT_SECONDS,
        ssl=connecting.tls_context(),
        logger=_silent,
        retry_handlers=[],  # Its own retry would post a message twice, and keep the thread meanwhile.
    )
    uses_proxy = connecting.uses_proxy(str(url.hostname), url.port or outbound.PORTS[url.scheme])
    web.proxy = settings.SECONDKEY_OUTBOUND_PROXY if uses_proxy else None
    return web


def call(method: str, **arguments: Any) -> Any:
    """`method` is as slack-sdk names it. After a 429, this process leaves it alone for as long as asked."""
    from slack_sdk.errors import SlackApiError

    if (until := _paused_until.get(method)) and until > timezone.now():
        raise SlackError(RATE_LIMITED, retry_at=until)
    jobs.release_connection()
    try:
        return getattr(client(), method)(**arguments)
    except SlackApiError as error:
        raise _refusal(method, error.response) from None
    except (OSError, HTTPException, ValueError):
        raise SlackError(UNREACHABLE) from None


def team_id() -> str:
    """The one workspace: that of the bot's token."""
    return _team_id(settings.SECONDKEY_SLACK_API_URL, settings.SECONDKEY_SLACK_BOT_TOKEN)


def header(reply: Any, name: str) -> str | None:
    return next((value for key, value in reply.headers.items() if key.lower() == name.lower()), None)


@cache
def _team_id(url: str, token: str) -> str:
    return call("auth_test")["team_id"]


def _refusal(method: str, reply: Any) -> SlackError:
    if reply.status_code == 429:
        asked = outbound.Reply(
            429, {"Retry-After": header(reply, "Retry-After") or ""}, b"", True
        ).retry_after
        _paused_until[method] = until = timezone.now() + (timedelta(seconds=asked) or SHORTEST_PAUSE)
        return SlackError(RATE_LIMITED, retry_at=until)
    said = reply.data if isinstance(reply.data, dict) else {}
    code = str(said.get("error"))
    # slack-sdk puts a reply that is not JSON where the code belongs.
    is_code = reply.status_code < 500 and code.isidentifier()
    return (
        SlackError(code[:60], needed=str(said.get("needed", ""))[:100])
        if is_code
        else SlackError(UNREACHABLE)
    )
