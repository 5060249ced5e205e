"""The files that a review names."""

from collections.abc import Callable, Sequence
from typing import Any
from uuid import UUID

from accounts.models import Agent
from attachments import access, services
from attachments.models import Attachment
from reviews.models import Review

NOT_YOURS = "This agent has no such upload. One that nothing names is removed after a day."

access.register(
    Review, access.Holder(lambda caller: Review.objects.visible_to(caller), lambda review: review.secrets)
)


def describe(review: Review, ids: Sequence[UUID], agent: Agent) -> None:
    """List the files on a proposal, so that it can be compared with an earlier one."""
    review.attachments = services.described(
        ids, Attachment.objects.uploaded_by(agent).in_bulk(ids), NOT_YOURS
    )


def name(review: Review, ids: Sequence[UUID], agent: Agent) -> None:
    services.name_all(ids, allowed=Attachment.objects.uploaded_by(agent), holders=[review], refusal=NOT_YOURS)


def with_masked_names(
    files: list[dict[str, Any]] | None, scrub: Callable[[Any], Any]
) -> list[dict[str, Any]] | None:
    """Only the names: a short secret could also occur in an id, by chance."""
    return files and [each | {"name": scrub(each["name"])} for each in files]
