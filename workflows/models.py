from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from typing import Any, Self
from uuid import UUID, uuid4

from django.core.validators import RegexValidator
from django.db import models
from django.db.models import Case, Q, When
from django.db.models.functions import Left
from django.db.models.lookups import LessThan
from django.urls import reverse
from django.utils import timezone
from django.utils.functional import cached_property
from django_fsm import RETURN_VALUE, FSMField, transition

from accounts import directory
from accounts.models import Agent, Caller, User
from calls.models import Call
from core import documents, exactjson, payloads, placeholders, snapshot
from core.db.prepared import Prepared
from core.db.rows import Row
from core.fields import ExactJSONField
from core.links import base_url, page_of
from core.payloads import LARGE, MASKED, kept, payload
from core.sizes import Bytes
from notifications.models import Receiver
from reviews import guards
from reviews.models import Review
from workflows import current
from workflows.language.graph import Graph, Spec
from workflows.states import OPEN, Place, RunState, StepState
from workflows.steps import type_of
from workflows.steps.base import StepType
from workflows.tally import Tally

NAME_PATTERN = "[A-Za-z0-9_][A-Za-z0-9_.-]*"
STEP_CALL = "step"  # The kind of a step's calls.
SMALL_INPUT_BYTES = 8000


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
        return bool(self.file_fields) or any("attachments" in spec for spec in self.definition["steps"])

    @cached_property
    def file_fields(self) -> set[str]:
        """The fields of its input that hold uploads: those that say so, and those that an approval shows."""
        fields = self.definition.get("input_schema", {}).get("properties", {})
        shown = placeholders.references([spec.get("attachments") for spec in self.definition["steps"]])
        paths = [reference.parts for reference in shown]
        return {
            name for name, about in fields.items() if _is_file(about) or ["workflow", "input", name] in paths
        }

    @cached_property
    def has_waits(self) -> bool:
        return any(type_of(spec).waits for spec in self.definition["steps"])

    @property
    def is_installed(self) -> bool:
        return bool(self.workflow.installed_as)

    @property
    def label(self) -> str:
        """What pages call it. `number` counts saves here, which is not how the marketplace numbers it."""
        return guards.over(self).origin or str(self.number)

    @cached_property
    def sub_workflows(self) -> set[str]:
        return {name for spec in self.definition["steps"] if (name := type_of(spec).sub_workflow(spec))}


def _is_file(schema: Any) -> bool:
    return isinstance(schema, dict) and (
        schema.get("format") == "attachment" or _is_file(schema.get("items"))
    )


@lru_cache(maxsize=256)
def load_version(version_id: UUID) -> Version:
    """The result is cached and shared between threads, so do not change it.

    Of its workflow, rely only on the names.
    """
    return Version.objects.select_related("workflow").get(pk=version_id)


class RunQuerySet(models.QuerySet["Run"]):
    def under(self, run: "Run") -> Self:
        """This run and its sub-runs, at any depth."""
        return self.below(run, "")

    def below(self, run: "Run", path: str) -> Self:
        """The runs whose path goes on from this run's with `path`."""
        # Not `startswith`, which ignores letter case on SQLite.
        family, start = self.filter(root_id=run.root_id), run.path + path
        return family.alias(start=Left("path", len(start))).filter(start=start) if start else family

    def without_large_input(self) -> Self:
        """Each item of a list locks its run, and must not read the whole list for that."""
        small = Case(When(LessThan(Bytes("input"), SMALL_INPUT_BYTES), then="input"))
        return self.defer("input").annotate(small_input=small)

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
    scheduled_for = models.DateTimeField(null=True, help_text="Set if a schedule started the outermost run.")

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

    items_started = 0  # In this transaction, in it and its sub-runs.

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

    def _set_small_input(self, input: dict[str, Any] | None) -> None:
        if input is not None:
            self.set_loaded(input=input)

    small_input = property(fset=_set_small_input)

    def get_absolute_url(self) -> str:
        return page_of("admin:workflows_run_change", self.pk)

    @property
    def url(self) -> str:
        return base_url() + self.get_absolute_url()

    @cached_property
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

    @cached_property
    def graph(self) -> Graph:
        return self.cached_version.graph

    @cached_property
    def current_steps(self) -> "current.CurrentSteps[Step]":
        """Their inputs and outputs are loaded when they are needed."""
        steps: list[Any]
        if len(self.graph.specs) > current.MOST_READ_AT_ONCE:
            steps = list(map(current.Brief._make, _briefs(self.pk)))
        else:
            steps = self._as_own(_current_steps(self.pk))
            snapshot.use_generation(steps[0].generation)
        by_name = {step.name: step for step in steps}
        return current.CurrentSteps({name: by_name[name] for name in self.graph.specs}, self.read_steps)

    def read_steps(self, ids: list[int]) -> dict[int, "Step"]:
        steps = _step(*ids) if len(ids) == 1 else _without_payloads().filter(pk__in=ids)
        return {step.pk: step for step in self._as_own(list(steps))}

    def _as_own(self, steps: list[Any]) -> list[Any]:
        for step in steps:
            step.run = self
        return steps

    @property
    def outermost(self) -> "Run":
        return self.parent_step.run.outermost if self.parent_step else self

    def enclosing_items(self) -> Iterator["Step"]:
        """The items that this sub-run is a part of, the nearest first."""
        return self.parent_step.enclosing_items() if self.parent_step else iter(())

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
    """One round of one step. A request for changes supersedes it with a new row.

    A step with `for_each` has a further row for each item, with the same name and round, and an `index`.
    """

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
    due_at = models.DateTimeField(null=True, help_text="When its wait ends, or more items are to be moved.")

    # On a step with `for_each`
    counts = kept(ExactJSONField(null=True, help_text="See workflows.tally."))
    stopped_by = models.PositiveIntegerField(null=True, help_text="The item that met `stop_on_failure`.")

    # On an item
    index = models.PositiveIntegerField(null=True)
    item = payload(ExactJSONField(null=True), MASKED)
    place = models.CharField(max_length=10, choices=Place, null=True)  # noqa: DJ001
    secrets = payload(ExactJSONField(null=True, help_text="The run's secret values that it can read."))

    waited_for_a_place = False  # Its call is queued in this transaction, but was judged in an earlier one.

    class Meta:
        indexes = [
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="step_due"),
            models.Index(
                fields=["run", "name", "round", "place", "index"],
                condition=Q(place__isnull=False),
                name="item_by_place",
            ),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["run", "name", "round"], condition=Q(index=None), name="one_step_a_round"
            ),
            models.UniqueConstraint(fields=["run", "index", "name", "round"], name="one_item_an_index"),
        ]

    def __str__(self) -> str:
        return f"{self.name}[{self.index}]" if self.is_item else self.name

    @property
    def is_item(self) -> bool:
        return self.index is not None

    @property
    def has_items(self) -> bool:
        return "for_each" in self.spec and not self.is_item

    @cached_property
    def parent(self) -> "Step":
        """For an item: the step whose item it is."""
        latest = self.run.current_steps[self.name]
        if latest.round == self.round:
            return latest
        return self.run.steps.get(name=self.name, round=self.round, index=None)

    @property
    def items(self) -> models.QuerySet["Step"]:
        return self.run.steps.filter(name=self.name, round=self.round, index__isnull=False).order_by("index")

    @cached_property
    def loaded_items(self) -> dict[int, "Step"]:
        """By index. The engine changes rows in memory, so a transaction must hold only one copy of each."""
        return {}

    def adopt(self, item: "Step") -> "Step":
        assert item.index is not None
        item.run, item.parent = self.run, self
        return self.loaded_items.setdefault(item.index, item)

    @property
    def tally(self) -> Tally:
        return Tally(self.counts)

    @property
    def item_counts(self) -> dict[str, int] | None:
        return None if self.counts is None else self.tally.by_state

    @property
    def waits_for_a_person(self) -> bool:
        """It, or one of its items, may have a pending review."""
        if self.counts:
            return bool(self.tally.of(StepState.WAITING))
        return self.state == StepState.WAITING and not self.type.waits

    @property
    def waits_until(self) -> datetime | None:
        return self.due_at if self.due_at and self.type.waits else None

    def enclosing_items(self) -> Iterator["Step"]:
        """Itself if it is an item, and then each item whose sub-run it is in."""
        if self.is_item:
            yield self
        yield from self.run.enclosing_items()

    @cached_property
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
        delegates = self.type.sub_workflow(self.spec) and not self.has_items
        found: Any = getattr(self, "sub_run", None) if delegates else None
        return found


class Signal(models.Model):
    """News from outside for a `wait` step. It is kept until a step takes it."""

    id = models.UUIDField(primary_key=True, default=uuid4, editable=False)
    run = models.ForeignKey(Run, models.CASCADE, related_name="signals", db_index=False)
    name = models.CharField(max_length=100)
    data = payload(ExactJSONField(null=True), LARGE, MASKED)
    sender = models.CharField(max_length=200)
    key_digest = models.CharField(max_length=64, help_text="Of its sender and its idempotency key.")
    for_steps = kept(ExactJSONField(help_text="The path of each step that takes signals from its sender."))
    created_at = models.DateTimeField(default=timezone.now)
    taken_at = models.DateTimeField(null=True)

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["run", "name", "key_digest"], name="one_signal_a_key")]

    def __str__(self) -> str:
        return self.name


class Schedule(models.Model):
    """When a workflow starts by itself. Only the configuration file sets one."""

    class Overlap(models.TextChoices):
        START = "start"
        SKIP = "skip"

    workflow = models.OneToOneField(Workflow, models.CASCADE, related_name="schedule")
    cron = models.CharField(max_length=200)
    timezone = models.CharField(max_length=64)
    input = kept(ExactJSONField(default=dict))
    overlap = models.CharField(max_length=10, choices=Overlap, default=Overlap.START)

    next_run_at = models.DateTimeField(null=True, db_index=True, help_text="Null while it is paused.")
    paused_by = models.CharField(max_length=200, blank=True)
    last_run = models.ForeignKey(Run, models.SET_NULL, null=True, related_name="+")
    skipped_at = models.DateTimeField(null=True, help_text="Its latest time, if that started no run.")
    skipped_because = kept(models.TextField(blank=True))

    audited = ["cron", "timezone", "overlap", "input_digest"]

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"of {self.workflow}"

    @property
    def input_digest(self) -> str:
        return exactjson.digest(self.input)


def _without_payloads() -> models.QuerySet[Step]:
    return Step.objects.defer(*payloads.columns(Step, LARGE))


@Prepared
def _current_steps(run_id: UUID) -> models.QuerySet[Any]:
    steps = _without_payloads().filter(run=run_id, index=None, superseded=False)
    return steps.annotate(generation=snapshot.generation_column())


@Prepared
def _briefs(run_id: UUID) -> models.QuerySet[Step, Any]:
    return Step.objects.filter(run=run_id, index=None, superseded=False).values_list(*current.Brief._fields)


@Prepared
def _step(step_id: int) -> models.QuerySet[Step]:
    return _without_payloads().filter(pk=step_id)
