"""Storing a file, and naming it on a review or a run."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from typing import Any, NamedTuple
from uuid import UUID

from django.conf import settings
from django.db.models import Model, QuerySet, Sum
from django.utils import timezone

from accounts.models import Agent, Caller
from attachments.models import Attachment, Chunk, Mention
from audit import trail
from core import media
from core.db.transactions import atomic
from core.errors import Fault, Invalid, TooMany

CHUNK_BYTES = 64 * 1024
CHUNKS_A_STATEMENT = 16
KEPT_UNNAMED = timedelta(days=1)
MAX_NAMED = 50  # On one review.
UNNAMED_FILES = 100  # An uploader's unnamed files can fill this many times the largest size.


class NewFile(NamedTuple):
    """A file that is measured and not yet stored, so that the measuring needs no transaction."""

    attachment: Attachment
    content: bytes


def measure(name: str, content: bytes) -> NewFile:
    digest = hashlib.sha256(content).hexdigest()
    return NewFile(
        Attachment(name=name, media_type=media.type_of(content), size=len(content), sha256=digest), content
    )


def upload(name: str, content: bytes, *, actor: Caller) -> Attachment:
    _check_room(actor, len(content))
    file = measure(name, content)
    attachment = file.attachment
    setattr(attachment, "agent" if isinstance(actor, Agent) else "person", actor)
    attachment.remove_at = timezone.now() + KEPT_UNNAMED
    with atomic():
        store(file)
        # Without its name, which retention could not remove from an event.
        trail.record(
            "attachment.uploaded",
            attachment,
            actor=actor.actor,
            size=attachment.size,
            sha256=attachment.sha256,
        )
    return attachment


def store(file: NewFile) -> None:
    """Call it in a transaction."""
    attachment, content = file
    attachment.save(force_insert=True)
    starts = range(0, len(content), CHUNK_BYTES)
    view = memoryview(content)
    chunks = (
        Chunk(attachment=attachment, number=number, data=view[start : start + CHUNK_BYTES])
        for number, start in enumerate(starts)
    )
    Chunk.objects.bulk_create(chunks, batch_size=CHUNKS_A_STATEMENT)


def name_all(
    ids: Sequence[UUID], *, allowed: QuerySet[Attachment], holders: Sequence[Model], refusal: str
) -> list[dict[str, Any]]:
    """Name these files on the holders, and describe each. Raises Invalid unless all of them are `allowed`."""
    found = _locked(allowed.filter(pk__in=ids))
    files = described(ids, found, refusal)
    mention(found, holders)
    return files


def described(ids: Sequence[UUID], found: Mapping[UUID, Attachment], refusal: str) -> list[dict[str, Any]]:
    if faults := [Fault(f"attachments[{at}]", refusal) for at, each in enumerate(ids) if each not in found]:
        raise Invalid.listing(faults, code="unknown_attachment")
    return [found[each].described() for each in dict.fromkeys(ids)]


def name_any(files: QuerySet[Attachment], holder: Model) -> None:
    mention(_locked(files), [holder])


def mention(ids: Collection[UUID], holders: Sequence[Model]) -> None:
    """The files must be locked, or new."""
    mentions = [
        Mention(attachment_id=each, holder_type=str(holder._meta.model_name), holder_id=holder.pk)
        for each in ids
        for holder in holders
    ]
    Mention.objects.bulk_create(mentions, ignore_conflicts=True)
    Attachment.objects.filter(pk__in=ids).exclude(remove_at=None).update(remove_at=None)


def _locked(files: QuerySet[Attachment]) -> dict[UUID, Attachment]:
    """The lock keeps the sweep from removing a file just as it is named."""
    return {each.pk: each for each in files.select_for_update().order_by("pk")}


def _check_room(uploader: Caller, size: int) -> None:
    limit = UNNAMED_FILES * settings.SECONDKEY_MAX_ATTACHMENT_BYTES
    unnamed = Attachment.objects.uploaded_by(uploader).filter(remove_at__isnull=False)
    if unnamed.aggregate(total=Sum("size", default=0))["total"] + size > limit:
        detail = f"Your uploads that nothing names are at their limit of {limit:,} bytes. Each lasts a day."
        raise TooMany(detail, code="too_many_uploads")
