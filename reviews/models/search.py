"""The search index. It is made from the reviews, so a backup leaves it out and a restore builds it again."""

from collections.abc import Collection
from typing import Any
from uuid import UUID

from django.db import models
from django.db.models import F, Q
from django.utils import timezone

from audit.models import Link
from core.db.transactions import write_later
from core.payloads import payload


class SearchText(models.Model):
    """A review's words, folded to one letter case and without its secrets."""

    review = models.OneToOneField("Review", models.CASCADE, related_name="search_text", db_constraint=False)
    created_at = models.DateTimeField(db_index=True, help_text="The review's.")
    text = payload(models.TextField())
    public_length = models.PositiveIntegerField(help_text="The rest of the text was made from facts.")
    is_stale = models.BooleanField(default=False)

    class Meta:
        default_permissions = ()
        indexes = [models.Index(fields=["id"], condition=Q(is_stale=True), name="search_text_stale")]

    def __str__(self) -> str:
        return f"Search text of {self.review_id}"


class SearchProgress(models.Model):
    """One row, which says how far the index has come."""

    position = models.BigIntegerField(help_text="In the audit chain.")
    older_than = models.DateTimeField(null=True, help_text="Reviews up to this time have yet to be indexed.")
    revision = models.BigIntegerField(default=0)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Indexed up to {self.position}"

    @classmethod
    def current(cls) -> "SearchProgress":
        def last_position() -> int:
            return Link.objects.values_list("position", flat=True).last() or 0

        start: dict[str, Any] = {"position": last_position, "older_than": timezone.now}
        return cls.objects.get_or_create(pk=1, defaults=start)[0]


def forget_search_text(review_ids: Collection[UUID]) -> None:
    """Call this when text must stop being found, as after a purge. What remains is indexed again."""
    write_later(_forget, review_ids)


def _forget(batches: list[Collection[UUID]]) -> None:
    # The new revision makes an indexer that has read the old text throw its work away.
    SearchProgress.objects.filter(pk=SearchProgress.current().pk).update(revision=F("revision") + 1)
    for review_ids in batches:
        SearchText.objects.filter(review__in=review_ids).update(text="", public_length=0, is_stale=True)
