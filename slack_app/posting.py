"""Sending each post that is due: for the first time, or again because it has become untrue."""

import logging
from contextlib import suppress
from datetime import timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from core import exactjson, jobs, sweep
from core.db.transactions import atomic
from reviews.models import State
from slack_app import api, matching, planning
from slack_app.models import Click, Post
from slack_app.wording import posts
from slack_app.wording.blocks import Message

logger = logging.getLogger(__name__)

LEASE = timedelta(seconds=40)
TOO_MUCH = ("invalid_blocks", "msg_blocks_too_long", "msg_too_long")
GONE = ("message_not_found", "channel_not_found", "is_archived")
FROZEN = ("cant_update_message", "edit_window_closed")
AS_WRITTEN = {"parse": "none", "link_names": False}


def due() -> QuerySet[Post]:
    now = timezone.now()
    return Post.objects.filter(Q(leased_until=None) | Q(leased_until__lte=now), due_at__lte=now)


def _send_next() -> bool:
    if not (api.is_on() and due().exists() and (post := _lease_next())):
        return False
    if due().exists():
        job.wake_another()
    # If the lease ran out meanwhile, the row belongs to a later attempt.
    leased = Post.objects.filter(pk=post.pk, leased_until=post.leased_until)
    try:
        is_kept = _update(post) if post.ts else _post(post)
    except api.SlackError as error:
        logger.warning("Could not send a %s: %s", post, error)
        since = post.failing_since or timezone.now()
        leased.update(
            error=str(error), failing_since=since, due_at=error.next_attempt(since), leased_until=None
        )
        return True
    with atomic():
        where = {name: getattr(post, name) for name in ("member_id", "conversation", "ts", "posted_at")}
        leased.update(**where, fingerprint=post.fingerprint, error="", failing_since=None)
        if is_kept:
            leased.filter(revision=post.revision).update(due_at=None)
        else:
            leased.filter(revision=post.revision).delete()
        leased.update(leased_until=None)
    return True


@atomic()
def _lease_next() -> Post | None:
    if post := due().select_for_update(skip_locked=True).order_by("due_at").first():
        post.leased_until = timezone.now() + LEASE
        post.save(update_fields=["leased_until"])
    return post


def _post(post: Post) -> bool:
    """Return whether there was anything to say, and anyone to say it to."""
    post.items.exclude(review__state=State.PENDING).delete()
    if not post.items.exists() or (post.channel and not post.channel.is_active):
        return False
    if post.person and not (member_id := matching.find_member(post.person)):
        return False
    post.member_id, post.posted_at = member_id if post.person else "", timezone.now()
    if (message := posts.of(post)) is posts.WITHDRAWN:
        return False
    to = post.channel.name if post.channel else post.member_id
    quiet = {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
    reply = _send("chat_postMessage", post, message, channel=to, **quiet)
    post.conversation, post.ts = reply["channel"], reply["ts"]
    return True


def _update(post: Post) -> bool:
    """Return whether it can need another update."""
    is_final = not post.items.filter(review__purged_at=None).exists()
    if _fingerprint(message := posts.of(post)) != post.fingerprint:
        try:
            _send("chat_update", post, message, channel=post.conversation, ts=post.ts)
        except api.SlackError as error:
            if error.code in FROZEN:
                _delete(post)
            elif error.code not in GONE:
                raise
            return False
    return not is_final


def empty_if_stray(click: Click) -> None:
    """If Slack's reply to a post was lost, only a click can tell us where that copy is."""
    if not (click.conversation and click.message_ts):
        return
    # A post with no `ts` may be this very message, whose reply is on its way.
    if not Post.objects.filter(pk=click.post_id, ts__in=["", click.message_ts]).exists():
        where = {"channel": click.conversation, "ts": click.message_ts}
        with suppress(api.SlackError):  # The next click on it tries again.
            api.call("chat_update", **posts.stray()._asdict(), **AS_WRITTEN, **where)


def _delete(post: Post) -> None:
    """No message is better than an untrue one."""
    try:
        api.call("chat_delete", channel=post.conversation, ts=post.ts)
    except api.SlackError as error:
        if error.code not in (*GONE, "cant_delete_message"):
            raise


def _send(method: str, post: Post, message: Message, **arguments: object) -> dict[str, str]:
    try:
        reply = api.call(method, **message._asdict(), **AS_WRITTEN, **arguments)
    except api.SlackError as error:
        if error.code not in TOO_MUCH:
            raise
        # Slack has limits that it does not document.
        reply = api.call(method, **posts.of(post, brief=True)._asdict(), **AS_WRITTEN, **arguments)
    post.fingerprint = _fingerprint(message)
    return reply


def _fingerprint(message: Message) -> str:
    return exactjson.digest(message.blocks)


job = jobs.Job(planning.POSTING, _send_next, threads=4)


@sweep.register
def _look_for_due_posts() -> None:
    if api.is_on() and due().exists():
        job.hint()
