"""Removing the files that nothing names."""

from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from attachments.models import Attachment, Mention
from core import jobs, sweep
from core.db.transactions import atomic


def release(holder_ids: Any) -> None:
    """These reviews or runs no longer name their files. Call it in the transaction that empties them."""
    mentions = Mention.objects.filter(holder_id__in=holder_ids)
    # Whether something else names a file is checked when it is removed, under its lock.
    files = Attachment.objects.filter(pk__in=mentions.values("attachment")).select_for_update().order_by("pk")
    if ids := list(files.values_list("pk", flat=True)):
        Attachment.objects.filter(pk__in=ids).update(remove_at=timezone.now())
        mentions.delete()


@atomic()
def remove_next() -> bool:
    """Deal with one file that is due, and return whether there was one."""
    attachment = _due().select_for_update(skip_locked=True).first()
    if attachment is None:
        return False
    if attachment.mentions.exists():
        Attachment.objects.filter(pk=attachment.pk).update(remove_at=None)
    else:
        attachment.delete()
    return True


def _due() -> QuerySet[Attachment]:
    return Attachment.objects.filter(remove_at__lte=timezone.now()).order_by("remove_at")


job = jobs.Job("secondkey.attachments", remove_next, threads=1)


@sweep.register
def _hint_if_due() -> None:
    if _due().exists():
        job.hint()
