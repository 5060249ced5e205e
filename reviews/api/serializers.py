"""What callers get back."""

from collections.abc import Sequence
from typing import Any

from django.db.models import Prefetch, prefetch_related_objects
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from accounts.models import Agent, Caller
from core.api.problems import ProblemSerializer
from core.validation import AnyJSON, JSONObject, OptionalText
from reviews import rows
from reviews.feedback import feedback_on
from reviews.masking import for_people
from reviews.models import Execution, Message, Review, Seat, Vote
from reviews.options import options_of
from reviews.services import claims
from tools.secrets import scrubbed


class OptionSerializer(serializers.Serializer):
    value = serializers.CharField()
    label = serializers.CharField()  # type: ignore[assignment]
    outcome = serializers.CharField()
    consequence = serializers.CharField()
    needs_reason = serializers.BooleanField()


class FeedbackSerializer(serializers.Serializer):
    code = serializers.CharField()
    message = serializers.CharField(help_text="To show the model.")
    retryable = serializers.BooleanField()
    changes = serializers.ListField(child=JSONObject(), help_text="Each has `path`, `from` and `to`.")


class ExecutionSerializer(serializers.Serializer):
    state = serializers.ChoiceField(Execution.values, source="execution")
    by = serializers.ChoiceField(["agent", "server"], source="executed_by")
    result = AnyJSON(allow_null=True)
    claimed_at = serializers.DateTimeField(allow_null=True)
    finished_at = serializers.DateTimeField(allow_null=True)
    settled_by = OptionalText()
    claimed_by_you = serializers.BooleanField(
        required=False, help_text="In a reply to a request with a `claim_id`. Run the action only on true."
    )


class VoteSerializer(serializers.ModelSerializer):
    by = serializers.CharField(source="voter.username")
    reason = OptionalText()
    void = serializers.SerializerMethodField(help_text="An edit came after it.")

    class Meta:
        model = Vote
        fields = ["by", "decision", "reason", "version", "void", "created_at"]

    def get_void(self, vote: Vote) -> bool:
        return vote.version != vote.review.version


class MessageSerializer(serializers.ModelSerializer):
    class Meta:
        model = Message
        fields = ["id", "author", "author_kind", "text", "created_at"]


class RevealedSerializer(serializers.Serializer):
    arguments = JSONObject()
    instructions = OptionalText()
    reasoning = OptionalText()
    context: Any = AnyJSON(allow_null=True)
    messages = MessageSerializer(many=True)


class ReviewSerializer(serializers.ModelSerializer):
    agent = serializers.CharField(source="agent_name")
    arguments = JSONObject()
    original_arguments = JSONObject(source="proposed_arguments")
    was_edited = serializers.BooleanField()
    instructions = OptionalText()
    reasoning = OptionalText()
    context: Any = AnyJSON(allow_null=True)
    on_behalf_of = OptionalText()
    run_id = OptionalText()
    node_id = OptionalText()
    idempotency_key = OptionalText()
    checkpoint = AnyJSON(allow_null=True, help_text="Null for anyone but its agent.")
    approvers = serializers.SerializerMethodField()
    metadata = AnyJSON(allow_null=True)
    options = serializers.SerializerMethodField()
    votes = VoteSerializer(many=True, source="listed_votes")
    messages = MessageSerializer(many=True, source="listed_messages")
    rule = OptionalText()
    rule_reason = OptionalText(help_text="Why that rule applies.")
    rule_error = OptionalText(help_text="Set if its `when` could not be evaluated.")
    callback_url = OptionalText()
    response_schema = JSONObject(allow_null=True)
    answer = AnyJSON(allow_null=True)
    decision = OptionalText()
    reason = OptionalText()
    decided_by = OptionalText()
    decided_by_kind = OptionalText()
    feedback = serializers.SerializerMethodField()
    execution = ExecutionSerializer(source="*")
    url = serializers.URLField()

    class Meta:
        model = Review
        fields = """
            id kind state revision url agent tool summary arguments original_arguments was_edited version
            payload_hash instructions reasoning context metadata on_behalf_of run_id node_id editable
            timeout_seconds on_timeout rule_reason rule_error callback_url response_schema answer release_at
            idempotency_key checkpoint rule approvers options votes messages decision reason decided_by
            decided_by_kind feedback execution created_at updated_at decided_at expires_at purged_at
        """.split()  # noqa: SIM905

    def get_approvers(self, review: Any) -> dict[str, int]:
        return {seat.role.name: seat.count for seat in review.listed_seats}

    @extend_schema_field(OptionSerializer(many=True))
    def get_options(self, review: Review) -> list[dict[str, Any]]:
        return [option._asdict() for option in options_of(review)]

    @extend_schema_field(FeedbackSerializer)
    def get_feedback(self, review: Review) -> dict[str, Any]:
        return vars(feedback_on(review))


class BatchResultSerializer(serializers.Serializer):
    id = AnyJSON()
    status = serializers.IntegerField(help_text="What this decision alone would have got.")
    review = ReviewSerializer(required=False)
    problem = ProblemSerializer(required=False)


class BatchResultsSerializer(serializers.Serializer):
    results = BatchResultSerializer(many=True)


# Building a serializer's fields costs more than a query, and this one keeps no state.
_serializer = ReviewSerializer()


def represent(reviews: Sequence[Review], caller: Caller | None, *, claim_id: str | None = None) -> list[Any]:
    _load_parts(reviews)
    is_agent = isinstance(caller, Agent)
    shown = [
        _serializer.to_representation(each if is_agent and not each.subject_type else for_people(each))
        for each in reviews
    ]
    for review, data in zip(reviews, shown, strict=True):
        if not is_agent:
            data["checkpoint"] = None
            data["messages"] = scrubbed(data["messages"], review.secrets)
        if claim_id:
            data["execution"]["claimed_by_you"] = claims.holds_claim(review, claim_id)
    return shown


def _load_parts(reviews: Sequence[Any]) -> None:
    if len(reviews) != 1:
        prefetch_related_objects(
            reviews,
            Prefetch("seats", Seat.objects.filter(count__gt=0).select_related("role"), "listed_seats"),
            Prefetch("votes", Vote.objects.select_related("voter"), "listed_votes"),
            Prefetch("messages", to_attr="listed_messages"),
        )
        return
    [review] = reviews  # Most replies hold one, and setting up a prefetch costs more than its query.
    is_by_rule = review.decided_by_kind == "rule"  # It was never before anyone.
    review.listed_seats = [] if is_by_rule else rows.seats(review.pk)
    if is_by_rule or review.is_untouched:
        review.listed_messages = review.listed_votes = []
        return
    review.listed_messages, review.listed_votes = rows.messages(review.pk), rows.votes(review.pk)
    for vote in review.listed_votes:
        vote.review = review
