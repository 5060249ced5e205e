"""Models that affect many reviews: the policy, budgets, grants and stops."""

from typing import Self
from uuid import uuid4

from django.db import models
from django.db.models import Q
from django.utils import timezone

from accounts.models import Agent, User
from core import documents
from core.fields import ExactJSONField
from core.payloads import kept


class PolicyVersion(models.Model):
    """The policy as it was saved. The highest number is in force."""

    id = models.UUIDField(primary_key=True, default=uuid4, editable=False)
    number = models.PositiveIntegerField(unique=True)
    document = kept(ExactJSONField())
    source = kept(models.TextField(blank=True, db_default="", help_text="As it was written, with comments."))
    created_by = models.CharField(max_length=200)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        verbose_name = verbose_name_plural = "policy"
        ordering = ["-number"]

    def __str__(self) -> str:
        return f"version {self.number}"

    @property
    def text(self) -> str:
        return self.source or documents.to_yaml(self.document)


class Spend(models.Model):
    """One allowed call's share of a budget, as the running total before and after it."""

    account = models.CharField(max_length=64)
    before = kept(ExactJSONField())
    after = kept(ExactJSONField())
    created_at = models.DateTimeField()

    class Meta:
        indexes = [models.Index(fields=["account", "created_at", "id"], name="spend_by_account")]

    def __str__(self) -> str:
        return f"{self.before} to {self.after}"


class GrantQuerySet(models.QuerySet["Grant"]):
    def live(self) -> Self:
        return self.filter(revoked_at=None, expires_at__gt=timezone.now())

    def visible_to(self, person: User) -> Self:
        return self.all() if person.reads_everything else self.filter(giver=person)


class Grant(models.Model):
    """A reviewer's advance approval of one agent's calls to one tool, under one rule, in one run."""

    id = models.UUIDField(primary_key=True, default=uuid4, editable=False)
    giver = models.ForeignKey(User, models.PROTECT, related_name="grants")
    # Null for a person at the gateway. Their calls have a `run_id` that is theirs alone.
    agent = models.ForeignKey(Agent, models.PROTECT, null=True, related_name="+", db_index=False)
    tool = models.CharField(max_length=200)
    rule = models.CharField(max_length=100)
    run_id = models.CharField(max_length=200)
    node_id = models.CharField(max_length=200, blank=True, help_text="Empty means the whole run.")
    review = models.ForeignKey(
        "Review", models.PROTECT, null=True, related_name="+", help_text="Given with it."
    )
    destination = models.CharField(max_length=64, blank=True, help_text="Of its tool, when it was given.")
    uses = models.PositiveIntegerField(default=0)
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField()
    revoked_at = models.DateTimeField(null=True)

    objects = GrantQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=["agent", "run_id"], name="grant_by_run")]
        constraints = [models.CheckConstraint(condition=~Q(run_id=""), name="grant_names_a_run")]

    def __str__(self) -> str:
        return f"{self.tool} for {self.agent_name}"

    @property
    def agent_name(self) -> str:
        return self.agent.name if self.agent else self.review.agent_name if self.review else ""

    @property
    def state(self) -> str:
        return "revoked" if self.revoked_at else "active" if self.expires_at > timezone.now() else "expired"


class Stop(models.Model):
    """The stop switch, for one agent or for everything. Lifting it removes the row."""

    agent = models.OneToOneField(Agent, models.PROTECT, null=True, related_name="+")
    reason = kept(models.TextField(blank=True))
    created_by = models.CharField(max_length=200)
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return str(self.agent or "everything")
