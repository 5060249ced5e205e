"""The app's manifest, and the doctor's checks of an installed app."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from django.conf import settings
from django.db.models import Count

from accounts.models import User
from core.links import base_url
from slack_app import api, matching
from slack_app.models import Post

SCOPES = ["chat:write", "users:read", "users:read.email"]
MOST_CHECKED = 20  # Slack allows about fifty lookups a minute.


class Remark(NamedTuple):
    text: str
    is_fatal: bool = False


def manifest(*, socket_mode: bool) -> dict[str, Any]:
    route = {} if socket_mode else {"request_url": f"{base_url()}/slack/interactions"}
    return {
        "display_information": {"name": "Secondkey", "description": "Decide what your agents may do."},
        "features": {
            "bot_user": {"display_name": "Secondkey"},
            "app_home": {"messages_tab_enabled": True, "messages_tab_read_only_enabled": True},
        },
        "oauth_config": {"scopes": {"bot": SCOPES}},
        "settings": {"interactivity": {"is_enabled": True, **route}, "socket_mode_enabled": socket_mode},
    }


def examine() -> Iterator[Remark]:
    try:
        granted = api.header(api.call("auth_test"), "x-oauth-scopes")
    except api.SlackError as error:
        yield Remark(f"Slack did not accept SECONDKEY_SLACK_BOT_TOKEN: {error}.", is_fatal=True)
        return
    yield from _transport()
    if granted is not None and (missing := set(SCOPES) - set(granted.replace(",", " ").split())):
        yield _lacks(", ".join(sorted(missing)))
    else:
        yield from _people()
    failing = Post.objects.filter(due_at__isnull=False).exclude(error="")
    for channel, code, count in failing.values_list("channel__name", "error").annotate(count=Count("*")):
        fix = " Invite the app to it." if code in ("not_in_channel", "channel_not_found") and channel else ""
        yield Remark(f"{count} message(s) to {channel or 'people'} could not be sent yet: {code}.{fix}")


def _lacks(scopes: str) -> Remark:
    return Remark(
        f"The bot token lacks the scope {scopes}. Add it, and install the app again.", is_fatal=True
    )


def _transport() -> Iterator[Remark]:
    if not api.hears_clicks():
        needed = "SECONDKEY_SLACK_SIGNING_SECRET or SECONDKEY_SLACK_APP_TOKEN"
        yield Remark(f"No click can arrive, so messages have no buttons. Set {needed}.", is_fatal=True)
    elif not api.takes_votes():
        why = "since a vote there skips the second factor" if settings.SECONDKEY_REQUIRE_MFA else "as was set"
        yield Remark(f"Votes in Slack are off, {why}. SECONDKEY_SLACK_VOTES=true turns them on.")
    if token := settings.SECONDKEY_SLACK_APP_TOKEN:
        try:
            api.call("apps_connections_open", app_token=token)
        except api.SlackError as error:
            said = f"Slack did not accept SECONDKEY_SLACK_APP_TOKEN: {error}. It needs connections:write."
            yield Remark(said, is_fatal=True)
    elif api.hears_clicks() and not base_url().startswith("https://"):
        yield Remark(
            "Slack sends clicks only to a public https URL. Set SECONDKEY_BASE_URL, or use Socket Mode."
        )


def _people() -> Iterator[Remark]:
    holders = User.objects.filter(is_active=True, groups__isnull=False).exclude(email="").distinct()
    unlinked = [person for person in holders if not matching.linked_member(person)]
    for person in unlinked[:MOST_CHECKED]:
        try:
            account = matching.check(person)
        except api.SlackError as error:
            yield _lacks(error.needed) if error.needed else Remark(f"Could not look up {person}: {error}.")
            return
        if account.problem:
            yield Remark(f"{person} gets no messages. {account.problem}")
