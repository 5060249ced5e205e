"""The queue of stored clicks. One person's clicks on a review are handled in order."""

import logging
from datetime import timedelta

from django.db import OperationalError
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from core import jobs, sweep
from core.db.transactions import atomic
from core.errors import Problem, Unavailable
from slack_app import acting, api, posting, spool
from slack_app.models import Click, Post
from slack_app.wording import blocks

logger = logging.getLogger(__name__)

LEASE = timedelta(seconds=20)
PAUSE_WHILE_LOCKED = timedelta(seconds=1)
PATIENCE = timedelta(hours=1)  # For a refusal that Slack does not take.
REMEMBERED = timedelta(days=1)
REPLY_CHARS = 12_000
FAULT = "Secondkey could not handle that. Please use the review's page."


def due() -> QuerySet[Click]:
    unhandled = Click.objects.filter(is_handled=False, due_at__isnull=False)
    earlier = unhandled.filter(
        review=OuterRef("review"), member_id=OuterRef("member_id"), pk__lt=OuterRef("pk")
    )
    return Click.objects.filter(~Exists(earlier), due_at__lte=timezone.now())


def _handle_next() -> bool:
    if not api.is_on():
        return False
    spool.load()
    if not (due().exists() and (click := _lease_next())):
        return False
    if due().exists():
        job.wake_another()
    row = Click.objects.filter(pk=click.pk)
    try:
        if not click.is_handled:
            click.reply = _refusal_of(click)
            row.update(is_handled=True, typed=None, reply=click.reply)
        if click.reply:
            _tell(click)
        posting.empty_if_stray(click)
    except api.SlackError as error:
        logger.warning("A click in Slack must wait: %s", error)
        row.update(due_at=error.next_attempt(click.created_at))
    except (OperationalError, Unavailable):
        row.update(due_at=timezone.now() + PAUSE_WHILE_LOCKED)
    else:
        row.update(due_at=None, reply="")
    return True


@atomic()
def _lease_next() -> Click | None:
    """The instance keeps its old `started_at`, which says whether this is a second attempt."""
    if click := due().select_for_update(skip_locked=True).order_by("pk").first():
        now = timezone.now()
        Click.objects.filter(pk=click.pk).update(due_at=now + LEASE, started_at=click.started_at or now)
    return click


def _refusal_of(click: Click) -> str:
    try:
        acting.act_on(click)
    except (api.SlackError, OperationalError, Unavailable):
        raise
    except Problem as problem:
        return acting.explain(click, problem.detail)
    except Exception:
        # Trying again would fail again, and hold up their later clicks.
        logger.exception("A click in Slack could not be handled.")
        return acting.explain(click, FAULT)
    return ""


def _tell(click: Click) -> None:
    """Only the person who clicked sees it."""
    post = Post.objects.filter(pk=click.post_id).first()
    where = click.conversation or (post and post.conversation) or click.member_id
    content = blocks.sections(click.reply[:REPLY_CHARS].split("\n"))
    text = blocks.label(click.reply.partition("\n")[0], blocks.SECTION_CHARS)["text"]
    try:
        api.call(
            "chat_postEphemeral", channel=where, user=click.member_id, text=text, blocks=content, parse="none"
        )
    except api.SlackError as error:
        if error.code in (api.UNREACHABLE, api.RATE_LIMITED) and timezone.now() < click.created_at + PATIENCE:
            raise
        logger.warning("Slack did not take the answer to a click: %s", error)


def forget_old() -> None:
    """A handled click is kept only so that its repeat is known. Slack's signature lasts five minutes."""
    Click.objects.filter(due_at=None, created_at__lt=timezone.now() - REMEMBERED).delete()


job = jobs.Job("secondkey.slack_clicks", _handle_next, threads=4)


@sweep.register
def _look_for_due_clicks() -> None:
    if api.is_on() and (spool.waiting() or due().exists()):
        job.hint()
