from functools import cached_property, lru_cache
from typing import Any, Self
from uuid import UUID, uuid4

from django.core.validators import RegexValidator
from django.db import models
from django.db.models import Q
from django.db.models.functions import Left
from django.urls import reverse
from django.utils import timezone
from django_fsm import RETURN_VALUE, FSMField, transition

from accounts import directory
from accounts.models import Agent, Caller, User
from calls.models import Call
from core import documents, payloads, snapshot
from core.db.prepared import Prepared
from core.db.rows import Row
from core.fields import ExactJSONField
from core.links import base_url, page_of
from core.payloads import LARGE, MASKED, kept, payload
from notifications.models import Receiver
from reviews import guards
from reviews.models import Review
from workflows.language.graph import Graph, Spec
from workflows.states import OPEN, RunState, StepState
from workflows.steps import type_of
from workflows.steps.base import StepType

NAME_PATTERN = "[A-Za-z0-9_][A-Za-z0-9_.-]*"
STEP_CALL = "step"  # The kind of a step's calls.


class Workflow(models.Model):
    name = models.CharField(
        max_length=100,
        unique=True,
        validators=[RegexValidator(rf"\A{NAME_PATTERN}\Z", "Use letters, digits, _, - and a dot.")],
    )
    description = kept(models.TextField(blank=True))
    owner = models.ForeignKey(
        User,
        models.PROTECT,
        null=True,
        blank=True,
        related_name="workflows",
        help_text="Can edit it and look after its runs, and is told when one goes wrong.",
    )
    restricted = models.BooleanField(
        default=False,
        help_text="Only those named here may start it. Otherwise every agent and role holder may.",
    )
    # django-guardian knows only people and roles.
    starting_agents = models.ManyToManyField(Agent, blank=True, related_name="+")
    installed_as = models.CharField(
        max_length=100,
        blank=True,
        editable=False,
        help_text="If it is from the marketplace: its name, or for a sub-agent its parent's.",
    )
    current = models.ForeignKey("Version", models.PROTECT, null=True, editable=False, related_name="+")

    audited = ["name", "description", "owner", "restricted"]

    class Meta:
        ordering = ["name"]
        permissions = [("start_workflow", "Can start workflow")]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("admin:workflows_workflow_page", args=[self.pk])


class Version(models.Model):
    """A definition as it was saved. Only its comments and layout can change."""

    id = models.UUIDField(primary_key=True, default=uuid4, editable=False)
    workflow = models.ForeignKey(Workflow, models.PROTECT, related_name="versions", db_index=False)
    number = models.PositiveIntegerField()
    definition = kept(ExactJSONField())
    source = kept(models.TextField(blank=True, db_default="", help_text="As it was written, with comments."))
    trusted = models.BooleanField(help_text="An operator wrote it, so its fixed hosts may be private.")
    created_by = models.CharField(max_length=200)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-number"]
        constraints = [models.UniqueConstraint(fields=["workflow", "number"], name="one_version_a_number")]

    def __str__(self) -> str:
        return f"{self.workflow} version {self.number}"

    @property
    def text(self) -> str:
        return self.source or documents.to_yaml(self.definition)

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.definition["steps"])

    @cached_property
    def shows_files(self) -> bool:
        return any("attachments" in spec for spec in self.definition["steps"])

    @property
    def is_installed(self) -> bool:
        return bool(self.workflow.installed_as)

    @property
    def label(self) -> str:
        """What pages call it. `number` counts saves here, which is not how the marketplace numbers it."""
        return guards.over(self).origin or str(self.number)

    @property
    def sub_workflows(self) -> set[str]:
        return {name for spec in self.definition["steps"] if (name := type_of(spec).sub_workflow(spec))}


@lru_cache(maxsize=256)
def load_version(version_id: UUID) -> Version:
    """The result is cached and shared between threads, so do not change it.

    Of its workflow, rely only on the names.
    """
    return Version.objects.select_related("workflow").get(pk=version_id)


class RunQuerySet(models.QuerySet["Run"]):
    def under(self, run: "Run") -> Self:
        """This run and its sub-runs, at any depth. Not `startswith`, which ignores letter case on SQLite."""
        family = self.filter(root_id=run.root_id)
        return family.alias(start=Left("path", len(run.path))).filter(start=run.path) if run.path else family

    def visible_to(self, caller: Caller) -> Self:
        if isinstance(caller, Agent):
            return self.filter(agent=caller)
        if caller.reads_everything:
            return self.all()
        owned = Run.objects.filter(workflow__owner=caller).values("pk")
        return self.filter(Q(starter=caller) | Q(requester=caller) | Q(pk__in=owned) | Q(root_id__in=owned))


class Run(Row):
    """Every change to a run or its steps happens under the lock of its outermost run."""

    id = models.UUIDField(primary_key=True, default=uuid4, editable=False)
    workflow = models.ForeignKey(Workflow, models.PROTECT, related_name="runs", db_index=False)
    version = models.ForeignKey(Version, models.PROTECT, related_name="+", db_index=False)
    pinned = kept(ExactJSONField(default=dict, help_text="The version of each sub-workflow, by name."))
    root_id = models.UUIDField(db_index=True, help_text="The outermost run, which may be this one.")
    parent_step = models.OneToOneField("Step", models.PROTECT, null=True, related_name="sub_run")

    agent = models.ForeignKey(Agent, models.PROTECT, null=True, related_name="runs_started")
    starter = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    requester = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    on_behalf_of = models.CharField(max_length=254, blank=True)
    idempotency_key = models.CharField(max_length=255, blank=True)
    callback_url = payload(models.TextField(blank=True))
    callback = models.ForeignKey(Receiver, models.PROTECT, null=True, related_name="+", db_index=False)
    traceparent = models.CharField(max_length=55, null=True, help_text="See core.tracing.")  # noqa: DJ001
    distinct_in = models.CharField(max_length=40, blank=True)
    path = kept(models.TextField(blank=True, help_text="The steps of outer runs that lead to it."))

    state = FSMField(choices=RunState, default=RunState.RUNNING)
    revision = models.PositiveIntegerField(default=0)
    input = payload(ExactJSONField(default=dict), LARGE, MASKED)
    output = payload(ExactJSONField(null=True), LARGE, MASKED)
    error = payload(models.TextField(blank=True), MASKED)
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True)
    purged_at = models.DateTimeField(null=True, help_text="When retention removed its payloads.")

    objects = RunQuerySet.as_manager()

    class Meta:
        default_permissions = ["view"]
        indexes = [
            models.Index(fields=["created_at"], name="run_by_time"),
            models.Index(fields=["workflow", "created_at"], name="run_by_workflow"),
            models.Index(fields=["state"], condition=Q(finished_at=None), name="run_open"),
            models.Index(fields=["created_at"], condition=Q(state="blocked"), name="run_blocked"),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["workflow", who, "idempotency_key"],
                condition=~Q(idempotency_key=""),
                name=f"one_run_a_{who}_key",
            )
            for who in ("agent", "starter")
        ]

    def __str__(self) -> str:
        return f"{self.name} {str(self.pk)[:8]}"

    def get_absolute_url(self) -> str:
        return page_of("admin:workflows_run_change", self.pk)

    @property
    def url(self) -> str:
        return base_url() + self.get_absolute_url()

    @property
    def cached_version(self) -> Version:
        return load_version(self.version_id)

    @property
    def name(self) -> str:
        return self.cached_version.workflow.name

    @property
    def acts_as(self) -> str:
        """The agent name that policy sees.

        A sub-agent uses its parent's, so that a submitter cannot avoid a rule by the name that they give it.
        """
        return self.cached_version.workflow.installed_as or self.name

    @property
    def graph(self) -> Graph:
        return self.cached_version.graph

    @cached_property
    def current_steps(self) -> dict[str, "Step"]:
        """By name, in the definition's order. Their inputs and outputs are loaded when they are needed."""
        steps = {step.name: step for step in _current_steps(self.pk)}
        for step in steps.values():
            step.run = self
            snapshot.use_generation(step.generation)
        return {name: steps[name] for name in self.graph.specs}

    @property
    def proposer(self) -> str:
        return (
            f"installed {self.acts_as}"
            if self.cached_version.is_installed
            else f"workflow {self.workflow_id}"
        )

    @property
    def is_open(self) -> bool:
        return self.state in OPEN

    @property
    def started_by(self) -> str:
        return directory.agents_by_id()[self.agent_id].name if self.agent_id else str(self.starter)

    @transition(field=state, source=OPEN, target=RETURN_VALUE(*RunState.values))
    def move_to(self, state: str) -> str:
        self.finished_at = None if state in OPEN else timezone.now()
        return state

    # A sub-run is cancelled when a parallel step fails, so it resumes with its outer run.
    @transition(field=state, source=[RunState.FAILED, RunState.CANCELLED], target=RunState.RUNNING)
    def resume(self) -> None:
        self.error, self.finished_at = "", None


class Step(Row):
    """One round of one step. A request for changes supersedes it with a new row."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="steps", db_index=False)
    name = models.CharField(max_length=100)
    round = models.PositiveSmallIntegerField(default=1)
    superseded = models.BooleanField(default=False)
    state = models.CharField(max_length=10, choices=StepState, default=StepState.PENDING)
    exit = models.CharField(max_length=10, blank=True)
    feedback = payload(models.TextField(blank=True))
    input = payload(ExactJSONField(null=True), LARGE, MASKED)
    output = payload(ExactJSONField(null=True), LARGE, MASKED)
    error = payload(models.TextField(blank=True), MASKED)
    review = models.ForeignKey(Review, models.PROTECT, null=True, related_name="+")
    attempt = models.PositiveIntegerField(default=0, help_text="How many calls it has started.")
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "name", "round"], name="one_step_a_round")]

    def __str__(self) -> str:
        return self.name

    @property
    def spec(self) -> Spec:
        return self.run.graph.specs[self.name]

    @property
    def type(self) -> StepType:
        return type_of(self.spec)

    @cached_property
    def queued_call(self) -> Call | None:
        return (
            Call.objects.of(STEP_CALL, [self.pk]).queued().first() if self.state == StepState.QUEUED else None
        )

    @property
    def child(self) -> Run | None:
        found: Any = getattr(self, "sub_run", None) if self.type.sub_workflow(self.spec) else None
        return found


@Prepared
def _current_steps(run_id: UUID) -> models.QuerySet[Any]:
    steps = Step.objects.filter(run=run_id, superseded=False).defer(*payloads.columns(Step, LARGE))
    return steps.annotate(generation=snapshot.generation_column())
