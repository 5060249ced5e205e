from typing import Self

from django.db import models
from django.db.models import Q
from django.utils import timezone

from core.db.rows import Row
from core.payloads import MASKED, payload


class CallState(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    ENDED = "ended"


class CallQuerySet(models.QuerySet["Call"]):
    def of(self, kind: str, owner_ids: list[object]) -> Self:
        return self.filter(kind=kind, owner_id__in=[str(each) for each in owner_ids]).order_by("number")

    def queued(self) -> Self:
        return self.filter(state=CallState.QUEUED)


class Call(Row):
    """One attempt by the server to call a tool or an agent. A retry is a new row.

    It changes only under its owner's lock, except that its worker renews the lease.
    """

    kind = models.CharField(max_length=20, help_text="Of its owner; see calls.owners.")
    owner_id = models.CharField(max_length=40)
    target = models.CharField(max_length=300, help_text="The tool, agent or host that it goes to.")
    caller = models.CharField(max_length=120, help_text="The agent or workflow that wants it.")
    destination = models.CharField(max_length=64, blank=True, help_text="A digest; see tools.destinations.")

    state = models.CharField(max_length=10, choices=CallState, default=CallState.QUEUED)
    due_at = models.DateTimeField(default=timezone.now, help_text="When it may start, or its lease ends.")
    parked = models.BooleanField(default=False, help_text="The stop switch put it off.")
    number = models.PositiveIntegerField(help_text="Among all its owner's attempts.")
    retries = models.PositiveSmallIntegerField(default=0, help_text="Attempts since it was first queued.")
    queued_at = models.DateTimeField(default=timezone.now, help_text="When the first of those was.")
    maybe_ran = models.BooleanField(default=False, help_text="One of those had no clear outcome.")

    idempotent = models.BooleanField(default=False, help_text="As was declared when it started.")
    unclear = models.BooleanField(default=False, help_text="It ended in a way that hides its outcome.")
    error = payload(models.TextField(blank=True), MASKED)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    objects = CallQuerySet.as_manager()

    class Meta:
        default_permissions = ()
        indexes = [
            models.Index(fields=["target", "caller", "id"], condition=Q(state="queued"), name="call_queued"),
            models.Index(fields=["target"], condition=Q(state="running"), name="call_running"),
        ]
        constraints = [
            models.UniqueConstraint(fields=["owner_id", "kind", "number"], name="one_call_a_number")
        ]

    def __str__(self) -> str:
        return f"attempt {self.number}"
