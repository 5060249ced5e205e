from typing import Any, Self
from uuid import uuid4

from django.db import models
from django.db.models import Q
from django.utils import timezone

from accounts.models import Agent, Caller, User


class AttachmentQuerySet(models.QuerySet["Attachment"]):
    def uploaded_by(self, caller: Caller) -> Self:
        return self.filter(agent=caller) if isinstance(caller, Agent) else self.filter(person=caller)


class Attachment(models.Model):
    """A file that an agent or a person uploaded, or that a run made. It never changes."""

    id = models.UUIDField(primary_key=True, default=uuid4, editable=False)
    name = models.CharField(max_length=255)
    media_type = models.CharField(max_length=100, help_text="Decided from its content.")
    size = models.PositiveBigIntegerField()
    sha256 = models.CharField(max_length=64)
    agent = models.ForeignKey(Agent, models.PROTECT, null=True, related_name="+")
    person = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    made_in = models.UUIDField(null=True, help_text="The outermost run, if one of its steps made it.")
    created_at = models.DateTimeField(default=timezone.now)
    remove_at = models.DateTimeField(null=True, help_text="Set while nothing names it.")

    objects = AttachmentQuerySet.as_manager()

    class Meta:
        default_permissions = ()
        indexes = [
            models.Index(fields=["remove_at"], condition=Q(remove_at__isnull=False), name="attachment_due")
        ]

    def __str__(self) -> str:
        return self.name

    def described(self) -> dict[str, Any]:
        """As the API, a review and a step's result list it."""
        about = {name: getattr(self, name) for name in ("name", "media_type", "size", "sha256")}
        return {"id": str(self.pk), **about}

    def content(self) -> bytes:
        return b"".join(self.chunks.order_by("number").values_list("data", flat=True))


class Chunk(models.Model):
    """A piece of a file. Small rows keep a backup's memory, and each statement, small."""

    attachment = models.ForeignKey(Attachment, models.CASCADE, related_name="chunks", db_index=False)
    number = models.PositiveIntegerField()
    data = models.BinaryField()

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["attachment", "number"], name="one_chunk_a_number")]

    def __str__(self) -> str:
        return f"chunk {self.number}"


class Mention(models.Model):
    """A review or a run names this file. That keeps it, and opens it to whoever may see the review or run."""

    attachment = models.ForeignKey(Attachment, models.PROTECT, related_name="mentions")
    holder_type = models.CharField(max_length=20)
    holder_id = models.UUIDField()

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["holder_id", "attachment"], name="one_mention_a_holder")
        ]

    def __str__(self) -> str:
        return f"{self.holder_type} {self.holder_id}"
