from typing import Any, NoReturn, Self

from django.db import models
from django.utils import timezone

from core.db.rows import Row
from core.fields import ExactJSONField

TEXT_DIGEST = "text_digest"


class AppendOnly(Exception):
    def __init__(self) -> None:
        super().__init__("An audit event cannot be changed or removed. Record a new one.")


class EventQuerySet(models.QuerySet["Event"]):
    def about(self, subject: models.Model) -> Self:
        return self.filter(subject_type=subject._meta.model_name, subject_id=str(subject.pk))

    def update(self, **kwargs: Any) -> NoReturn:
        raise AppendOnly

    def delete(self) -> NoReturn:
        raise AppendOnly


class Event(Row):
    """One thing that happened. It holds digests of payloads, never the payloads.

    The chain covers `data`. Free text is in `text`, outside the chain, so that it can be removed, and `data`
    has its salted digest. Read both through `details`.
    """

    created_at = models.DateTimeField("time", default=timezone.now)
    type = models.CharField(max_length=50)
    subject_type = models.CharField(max_length=30)
    subject_id = models.CharField(max_length=40)
    actor_kind = models.CharField(max_length=20)
    actor_id = models.CharField(max_length=40, blank=True)
    actor_name = models.CharField("actor", max_length=200)
    data = ExactJSONField(default=dict)
    text = ExactJSONField(null=True)
    text_salt = models.CharField(max_length=32, null=True)  # noqa: DJ001 (an earlier version leaves it out)
    text_removed_by = models.BigIntegerField(null=True, help_text="The id of the event that says so.")
    sealed = models.BooleanField(default=False, help_text="It is in the chain.")

    objects = EventQuerySet.as_manager()

    class Meta:
        ordering = ["pk"]
        default_permissions = ["view"]
        indexes = [
            models.Index(fields=["subject_id", "id"], name="event_by_subject"),
            models.Index(fields=["id"], condition=models.Q(sealed=False), name="event_unsealed"),
        ]

    def __str__(self) -> str:
        return f"{self.type} by {self.actor_name}"

    def save(self, **options: Any) -> None:
        if not self._state.adding:
            raise AppendOnly
        super().save(**options)

    def delete(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise AppendOnly

    @property
    def details(self) -> dict[str, Any]:
        """All that was recorded, as far as it is still there."""
        if TEXT_DIGEST not in self.data:
            return self.data
        rest = {key: value for key, value in self.data.items() if key != TEXT_DIGEST}
        return rest | (self.text or {"text_removed": True})


class Choice(models.Model):
    """A value that sealed events have in a column. Finding those in a long trail would take seconds."""

    COLUMNS = ("type", "subject_type", "actor_kind")

    column = models.CharField(max_length=20)
    value = models.CharField(max_length=50)

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["column", "value"], name="one_choice_a_value")]

    def __str__(self) -> str:
        return self.value


class Link(models.Model):
    """An event's place in the chain. It has no foreign key, so that it outlasts a removed event."""

    position = models.BigIntegerField(primary_key=True)
    event_id = models.BigIntegerField(unique=True)
    digest = models.CharField(max_length=64)

    class Meta:
        ordering = ["position"]

    def __str__(self) -> str:
        return f"{self.position}:{self.digest}"
