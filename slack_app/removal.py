"""Retention, erasure and restores, for what is kept here and for the copies in Slack."""

from collections.abc import Collection
from uuid import UUID

from core import payloads
from slack_app import planning, spool
from slack_app.models import Click, PostItem


def strip(review_ids: Collection[UUID]) -> None:
    """A worker then rewrites their posts without the content, and forgets those."""
    Click.objects.filter(review__in=review_ids).update(**payloads.purged_values(Click))
    spool.discard(review_ids)
    posted = PostItem.objects.filter(review__in=review_ids)
    planning.note_changes(set(posted.values_list("review", flat=True)))


def drop_waiting_clicks() -> None:
    """After a restore. Such a vote may have been counted and then undone since the backup."""
    spool.discard()
    Click.objects.filter(due_at__isnull=False).update(
        due_at=None, is_handled=True, **payloads.purged_values(Click)
    )
