"""Who may read a file."""

from collections.abc import Callable
from typing import Any
from uuid import UUID

from django.db.models import Model, QuerySet

from accounts.models import Caller
from attachments.models import Attachment, Mention
from core.errors import NotFound

Visible = Callable[[Caller], QuerySet[Any]]
_holders: dict[str, Visible] = {}


def register(model: type[Model], visible_to: Visible) -> None:
    """Declare a model whose rows can name files, and which of them a caller may see."""
    _holders[str(model._meta.model_name)] = visible_to


def readable(attachment_id: UUID, caller: Caller) -> Attachment:
    wanted = Attachment.objects.filter(pk=attachment_id)
    found = wanted.uploaded_by(caller).first() or (_is_shown_to(attachment_id, caller) and wanted.first())
    if not found:
        raise NotFound("There is no such attachment, or you may not see it.")
    return found


def _is_shown_to(attachment_id: UUID, caller: Caller) -> bool:
    mentions = Mention.objects.filter(attachment=attachment_id)
    return any(
        visible_to(caller).filter(pk__in=mentions.filter(holder_type=kind).values("holder_id")).exists()
        for kind, visible_to in _holders.items()
    )
