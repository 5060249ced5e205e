from collections.abc import Callable, Sequence
from typing import Any

from django.conf import settings
from django.db.models import OuterRef, Prefetch, prefetch_related_objects
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from accounts.models import Caller
from core import exactjson, payloads
from core.api.output import QuickOutput
from core.sizes import size_of, total_size
from core.validation import AnyJSON, CallbackUrl, Choice, JSONObject, OptionalText, Strict, Text
from reviews import access as review_access
from reviews.api.serializers import ReviewSerializer, for_webhooks
from reviews.api.serializers import represent as represent_reviews
from reviews.models import Review
from workflows import masking, rows
from workflows.language.checks import warnings_on
from workflows.models import Run, Schedule, Signal, Step, Workflow
from workflows.services.runs import RESOLUTIONS, pending_reviews
from workflows.states import StepState
from workflows.steps.for_each import MAX_ITEMS


class NewVersion(Strict):
    name = Text(max_length=100)
    description = Text(required=False)
    definition = JSONObject(help_text="Its JSON Schema is at /api/schema/workflow.")


class NewRun(Strict):
    input = JSONObject(required=False)
    on_behalf_of = Text(required=False, max_length=254, help_text="A username or email. They cannot approve.")
    idempotency_key = Text(required=False, max_length=255)
    callback_url = CallbackUrl()


class Resolution(Strict):
    resolution = Choice(RESOLUTIONS, help_text="It happened; run it again; or fail the step.")
    index = serializers.IntegerField(
        required=False, min_value=0, max_value=MAX_ITEMS, help_text="With `for_each`: which item."
    )
    result = AnyJSON(required=False, help_text="With `succeeded`: the step's result.")
    reason = Text(required=False)


class NewSignal(Strict):
    data = AnyJSON(required=False, help_text="The waiting step's result is `{data}`.")  # type: ignore[assignment]
    idempotency_key = Text(required=False, max_length=255)


class SignalSerializer(serializers.ModelSerializer):
    run_id = serializers.UUIDField()
    taken_at = serializers.DateTimeField(allow_null=True, help_text="Null while it is kept for a later step.")

    class Meta:
        model = Signal
        fields = ["id", "run_id", "name", "sender", "created_at", "taken_at"]


class ScheduleSerializer(serializers.ModelSerializer):
    paused_by = OptionalText()
    last_run_id = serializers.UUIDField(allow_null=True)
    skipped_because = OptionalText()

    class Meta:
        model = Schedule
        fields = """
            cron timezone overlap next_run_at paused_by last_run_id skipped_at skipped_because
        """.split()  # noqa: SIM905


class WorkflowSerializer(serializers.ModelSerializer):
    version = serializers.IntegerField(source="current.number")
    input_schema = serializers.SerializerMethodField()

    class Meta:
        model = Workflow
        fields = ["name", "description", "version", "input_schema"]

    @extend_schema_field(JSONObject(allow_null=True))
    def get_input_schema(self, workflow: Any) -> Any:
        return workflow.current.definition.get("input_schema")


class DefinitionSerializer(WorkflowSerializer):
    definition = JSONObject(source="current.definition")
    warnings = serializers.SerializerMethodField()
    schedule = ScheduleSerializer(allow_null=True)

    class Meta(WorkflowSerializer.Meta):
        fields = [*WorkflowSerializer.Meta.fields, "definition", "warnings", "schedule"]

    def get_warnings(self, workflow: Any) -> list[str]:
        return list(warnings_on(workflow.current.graph))


class StepSerializer(QuickOutput, serializers.ModelSerializer):
    id = serializers.CharField(source="name")
    type = serializers.CharField(source="spec.type")
    input = AnyJSON(allow_null=True)
    output = AnyJSON(allow_null=True)
    error = OptionalText()
    review_id = serializers.UUIDField(allow_null=True)
    sub_run_id = serializers.UUIDField(source="child.pk", allow_null=True)
    attempts = serializers.IntegerField(source="attempt")
    items = serializers.DictField(
        source="item_counts",
        child=serializers.IntegerField(),
        allow_null=True,
        help_text="With `for_each`, once it has started: how many items are in each state.",
    )
    due_at = serializers.DateTimeField(source="waits_until", allow_null=True, help_text="When its wait ends.")

    class Meta:
        model = Step
        fields = """
            id type state input output error review_id sub_run_id round attempts items due_at started_at
            finished_at
        """.split()  # noqa: SIM905


class ItemSerializer(StepSerializer):
    item = AnyJSON(allow_null=True)

    class Meta(StepSerializer.Meta):
        fields = """
            index item state input output error review_id sub_run_id attempts started_at finished_at
        """.split()  # noqa: SIM905


class RunSerializer(QuickOutput, serializers.ModelSerializer):
    workflow = serializers.CharField(source="name")
    version = serializers.IntegerField(source="cached_version.number")
    url = serializers.URLField()
    input = JSONObject()
    output = AnyJSON(allow_null=True)
    error = OptionalText()
    started_by = serializers.CharField()
    on_behalf_of = OptionalText()
    idempotency_key = OptionalText()
    steps = StepSerializer(many=True, source="listed_steps")
    reviews = ReviewSerializer(
        many=True,
        default=list,
        help_text="The pending reviews, of its sub-runs too, that the caller may see. At most 500.",
    )

    class Meta:
        model = Run
        fields = """
            id workflow version state revision url input output error started_by on_behalf_of idempotency_key
            root_id scheduled_for created_at updated_at finished_at purged_at steps reviews
        """.split()  # noqa: SIM905


_serializer = RunSerializer()


def represent(runs: Sequence[Any], caller: Caller | None) -> list[Any]:
    """`caller` is None for a webhook."""
    _load_steps(runs)
    shown = []
    for run in runs:
        by_name = {step.name: step for step in run.listed_steps}
        run.listed_steps = [by_name[name] for name in run.graph.specs]
        masking.hide_secrets(run, run.listed_steps)
        shown.append(_serializer.to_representation(run) | {"reviews": _pending_reviews(run, caller)})
    return shown


def run_size() -> Any:
    """About the number of bytes that `represent` shows of a run."""
    steps = Step.objects.filter(run=OuterRef("pk"), index=None, superseded=False)
    waiting = Step.objects.filter(run__root_id=OuterRef("root_id"), state=StepState.WAITING)
    of_reviews = size_of(*(f"review__{name}" for name in payloads.columns(Review, payloads.LARGE)))
    own = size_of("input", "output")
    return own + total_size(steps, own) + total_size(waiting, of_reviews)


def _pending_reviews(run: Any, caller: Caller | None) -> list[Any]:
    may_wait = run.cached_version.sub_workflows or any(step.waits_for_a_person for step in run.listed_steps)
    reviews = pending_reviews(run) if may_wait else []
    if caller is None:
        return _as_many_as_fit(reviews, for_webhooks)
    visible = [each for each in reviews if review_access.may_see(each, caller)]
    return _as_many_as_fit(visible, lambda review: represent_reviews([review], caller)[0])


def _as_many_as_fit(reviews: list[Review], show: Callable[[Review], Any]) -> list[Any]:
    """Many steps can each put one large input before people. Their `review_id` leads to the rest."""
    shown: list[Any] = []
    size = 0
    for review in reviews:
        size += len(exactjson.dumps(shown[-1])) if shown else 0
        if size > settings.SECONDKEY_MAX_BODY_BYTES:
            break
        shown.append(show(review))
    return shown


def _load_steps(runs: Sequence[Any]) -> None:
    if len(runs) != 1:
        current = Prefetch("steps", Step.objects.filter(index=None, superseded=False), to_attr="listed_steps")
        prefetch_related_objects(runs, current, "starter")
        return
    [run] = runs  # Most replies hold one, and setting up a prefetch costs more than its query.
    held = list(run.current_steps.held.values()) if "current_steps" in vars(run) else []
    is_whole = held and all(isinstance(step, Step) and not step.get_deferred_fields() for step in held)
    run.listed_steps = held if is_whole else rows.whole_steps(run.pk)
    for step in run.listed_steps:
        step.run = run
