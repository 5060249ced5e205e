"""Who may read a file."""

from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import Model, QuerySet

from accounts.models import Caller
from attachments.models import Attachment, Mention
from core.errors import NotFound
from tools import secrets


class Holder(NamedTuple):
    """A model whose rows can name files."""

    visible_to: Callable[[Caller], QuerySet[Any]]
    secrets_of: Callable[[Any], Collection[str]]


_holders: dict[str, Holder] = {}


def register(model: type[Model], holder: Holder) -> None:
    _holders[str(model._meta.model_name)] = holder


def readable(attachment_id: UUID, caller: Caller) -> Attachment:
    """Only its uploader gets a secret that is part of its name. Never save the result."""
    wanted = Attachment.objects.filter(pk=attachment_id)
    if own := wanted.uploaded_by(caller).first():
        return own
    shown_on = list(_rows_naming(attachment_id, caller))
    if not (shown_on and (found := wanted.first())):
        raise NotFound("There is no such attachment, or you may not see it.")
    hidden = {value for holder, row in shown_on for value in holder.secrets_of(row)}
    found.name = secrets.scrubbed(found.name, hidden)
    return found


def _rows_naming(attachment_id: UUID, caller: Caller) -> Iterator[tuple[Holder, Model]]:
    """For each kind of holder, one row that names the file and that the caller may see."""
    mentions = Mention.objects.filter(attachment=attachment_id)
    for kind, holder in _holders.items():
        ids = mentions.filter(holder_type=kind).values("holder_id")
        if row := holder.visible_to(caller).filter(pk__in=ids).first():
            yield holder, row
