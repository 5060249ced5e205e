from typing import Self
from uuid import uuid4

from django.db import models
from django.db.models import Q
from django.utils import timezone

from accounts.models import Agent, Caller
from core import payloads
from core.fields import ExactJSONField
from core.payloads import LARGE, MASKED, kept, payload
from core.sizes import size_of
from reviews.policy.rules import Effect, ProposedCall


class ObservationQuerySet(models.QuerySet["Observation"]):
    def visible_to(self, caller: Caller) -> Self:
        if isinstance(caller, Agent):
            return self.filter(agent=caller)
        return self if caller.reads_everything else self.none()

    def with_size(self) -> Self:
        return self.annotate(size=size_of(*payloads.columns(Observation, LARGE)))


class Observation(models.Model):
    """A call that ran without asking, and what policy would have done with it. Nobody approved it."""

    id = models.UUIDField(primary_key=True, default=uuid4, editable=False)
    agent = models.ForeignKey(Agent, models.SET_NULL, null=True, related_name="+", db_index=False)
    agent_name = models.CharField(max_length=200)
    sender = models.CharField(
        max_length=50, help_text="The agent or person whose idempotency keys these are."
    )
    idempotency_key = models.CharField(max_length=255, blank=True)
    tool = models.CharField(max_length=200)
    arguments = payload(ExactJSONField(default=dict), LARGE)
    context = payload(ExactJSONField(null=True), LARGE, MASKED)
    reasoning = payload(models.TextField(blank=True), LARGE, MASKED)
    on_behalf_of = models.CharField(max_length=254, blank=True)
    run_id = models.CharField(max_length=200, blank=True)
    node_id = models.CharField(max_length=200, blank=True)
    secret_fields = kept(ExactJSONField(null=True, help_text="Its tool's, when it was recorded."))

    would = models.CharField(max_length=10, choices=[(each.value, each.value) for each in Effect])
    rule = kept(models.TextField())
    rule_reason = payload(models.TextField(blank=True), LARGE, MASKED)
    rule_errors = payload(ExactJSONField(null=True, help_text="By the rule's name."), LARGE, MASKED)
    approvers = kept(ExactJSONField(default=dict))
    policy_version = models.PositiveIntegerField(default=0)

    called_at = models.DateTimeField(default=timezone.now, help_text="As its sender says.")
    created_at = models.DateTimeField(default=timezone.now)

    objects = ObservationQuerySet.as_manager()

    class Meta:
        default_permissions = ()
        indexes = [
            models.Index(fields=["created_at"], name="observation_created"),
            models.Index(fields=["called_at"], name="observation_called"),
            models.Index(fields=["agent", "created_at"], name="observation_of_agent"),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["sender", "idempotency_key"],
                condition=~Q(idempotency_key=""),
                name="one_observation_a_key",
            )
        ]

    def __str__(self) -> str:
        return f"{self.tool} by {self.agent_name}"

    def as_call(self) -> ProposedCall:
        said = (self.tool, self.agent_name, self.arguments, self.on_behalf_of, self.context)
        return ProposedCall(*said, self.called_at)
