"""Serializers for replies."""

from collections.abc import Sequence
from typing import Any

from django.db.models import Prefetch, prefetch_related_objects
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from accounts.models import Agent, Caller
from attachments.api import AttachmentSerializer
from core.api.output import QuickOutput
from core.api.problems import ProblemSerializer
from core.validation import AnyJSON, JSONObject, OptionalText
from reviews import access, quorum, rows, subjects
from reviews.api.bodies import TranscriptMessage
from reviews.feedback import feedback_on
from reviews.masking import for_people, with_facts
from reviews.models import Execution, Message, Review, State, VoidReason, Vote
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


class VoidReasonField(serializers.ChoiceField):
    def to_representation(self, value: str) -> Any:
        return value or None


class ExecutionSerializer(QuickOutput):
    state = serializers.ChoiceField(Execution.values, source="execution")
    by = serializers.ChoiceField(["agent", "server"], source="executed_by")
    void_reason = VoidReasonField(VoidReason.values, allow_null=True, help_text="Why an approval is void.")
    result = AnyJSON(allow_null=True)
    claimed_at = serializers.DateTimeField(allow_null=True)
    finished_at = serializers.DateTimeField(allow_null=True)
    settled_by = OptionalText()
    claimed_by_you = serializers.BooleanField(
        required=False, help_text="In a reply to a request with a `claim_id`. Run the action only on true."
    )


class VoteSerializer(QuickOutput, serializers.ModelSerializer):
    by = serializers.CharField(source="voter.username")
    reason = OptionalText()
    void = serializers.SerializerMethodField(help_text="It does not count: its version or seat is gone.")

    class Meta:
        model = Vote
        fields = ["by", "decision", "reason", "version", "void", "via", "created_at"]

    def get_void(self, vote: Vote) -> bool:
        review: Any = vote.review
        if vote.void or vote.version != review.version:
            return True
        return review.is_pending and vote.approves and vote not in review.counted_votes


class MessageSerializer(serializers.ModelSerializer):
    class Meta:
        model = Message
        fields = ["id", "author", "author_kind", "text", "created_at"]


class RevealedSerializer(serializers.Serializer):
    arguments = JSONObject()
    instructions = OptionalText()
    reasoning = OptionalText()
    context: Any = AnyJSON(allow_null=True)
    transcript = TranscriptMessage(many=True, allow_null=True)
    messages = MessageSerializer(many=True)
    facts = JSONObject(allow_null=True)


class ReviewSerializer(QuickOutput, serializers.ModelSerializer):
    added_by_caller = ("facts", "fact_errors")  # Only `represent` knows who may read them.

    facts = JSONObject(required=False, help_text="If its tool has any, for its approvers and administrators.")
    fact_errors = serializers.DictField(
        child=serializers.CharField(), required=False, help_text="With `facts`: why each missing one is."
    )
    agent = serializers.CharField(source="agent_name")
    arguments = JSONObject()
    original_arguments = JSONObject(source="proposed_arguments")
    was_edited = serializers.BooleanField()
    instructions = OptionalText()
    reasoning = OptionalText()
    context: Any = AnyJSON(allow_null=True)
    transcript = TranscriptMessage(many=True, allow_null=True, help_text="The agent's own claim.")
    attachments = serializers.SerializerMethodField()
    on_behalf_of = OptionalText()
    run_id = OptionalText()
    node_id = OptionalText()
    idempotency_key = OptionalText()
    checkpoint = AnyJSON(allow_null=True, help_text="Null for anyone but its agent.")
    approvers = serializers.DictField(child=serializers.IntegerField(), read_only=True)
    approved_by = serializers.SerializerMethodField(help_text="Once approved: everyone whose vote counted.")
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
            decided_by_kind approved_by feedback execution created_at updated_at decided_at expires_at
            purged_at facts fact_errors transcript attachments
        """.split()  # noqa: SIM905

    def get_approved_by(self, review: Any) -> list[str]:
        votes = review.listed_votes if review.state == State.APPROVED else []
        return [v.voter.username for v in votes if v.approves and v.version == review.version and not v.void]

    @extend_schema_field(OptionSerializer(many=True))
    def get_options(self, review: Review) -> list[dict[str, Any]]:
        return [option._asdict() for option in subjects.of(review).options(review)]

    @extend_schema_field(AttachmentSerializer(many=True))
    def get_attachments(self, review: Review) -> list[dict[str, Any]]:
        return review.attachments or []

    @extend_schema_field(FeedbackSerializer)
    def get_feedback(self, review: Review) -> dict[str, Any]:
        return vars(feedback_on(review))


class DecidedSerializer(ReviewSerializer):
    run_state = serializers.CharField(required=False, help_text="With `wait`: of the step's outermost run.")
    run = JSONObject(required=False, help_text="With `wait`: that run, if the caller may see it.")

    class Meta(ReviewSerializer.Meta):
        fields = [*ReviewSerializer.Meta.fields, "run_state", "run"]


class BatchResultSerializer(serializers.Serializer):
    id = AnyJSON()
    status = serializers.IntegerField(help_text="What this decision alone would have got.")
    review = ReviewSerializer(required=False)
    problem = ProblemSerializer(required=False)


class BatchResultsSerializer(serializers.Serializer):
    results = BatchResultSerializer(many=True)


# One shared instance: building its fields costs more than a query, and it keeps no state.
_serializer = ReviewSerializer()


def represent(reviews: Sequence[Review], caller: Caller | None, *, claim_id: str | None = None) -> list[Any]:
    _load_parts(reviews)
    is_agent = isinstance(caller, Agent)
    shown = [_represent_one(each, caller) for each in reviews]
    for review, data in zip(reviews, shown, strict=True):
        if not is_agent:
            data["checkpoint"] = None
            data["messages"] = data["messages"] and scrubbed(data["messages"], review.secrets)
        if claim_id:
            data["execution"]["claimed_by_you"] = claims.holds_claim(review, claim_id)
    return shown


def _represent_one(review: Review, caller: Caller | None) -> dict[str, Any]:
    if isinstance(caller, Agent) and review.traits.is_from_agent:
        return _serializer.to_representation(review)
    shown = for_people(review)
    if review.facts is None or not access.may_read_facts(review, caller):
        return _serializer.to_representation(shown)
    facts = {"facts": shown.facts, "fact_errors": shown.fact_errors or {}}
    return _serializer.to_representation(with_facts(shown)) | facts


def for_webhooks(review: Review) -> Any:
    """Also mask arguments that repeat a secret, because a webhook leaves the server."""
    data = represent([review], None)[0]
    if review.traits.is_hidden_from_requester:
        data |= _only_that_it_exists(data)
    keys = ["summary", "arguments", "original_arguments"]
    return data | dict(zip(keys, scrubbed([data[key] for key in keys], review.secrets), strict=True))


def _only_that_it_exists(data: dict[str, Any]) -> dict[str, Any]:
    """People's own words can quote it too."""
    feedback = data["feedback"] | {"message": "", "changes": []}
    votes = [vote | {"reason": None} for vote in data["votes"]]
    lists: dict[str, Any] = {"attachments": [], "messages": [], "votes": votes}
    return lists | {"arguments": {}, "original_arguments": {}, "reason": None, "feedback": feedback}


def _load_parts(reviews: Sequence[Any]) -> None:
    if len(reviews) == 1:
        # Most replies have one review, and a prefetch costs more than its query.
        _load_parts_of_one(reviews[0])
    else:
        prefetch_related_objects(
            reviews,
            Prefetch("seats", to_attr="seat_rows"),
            Prefetch("votes", Vote.objects.select_related("voter"), "listed_votes"),
            Prefetch("messages", to_attr="listed_messages"),
        )
        for review in reviews:
            review.seat_counts = {seat.role_id: seat.count for seat in review.seat_rows}
    for review in reviews:
        review.counted_votes = (
            quorum.counted_votes(review) if review.is_pending and review.listed_votes else []
        )


def _load_parts_of_one(review: Any) -> None:
    is_allowed = review.decided_by_kind == "rule" and review.state == State.APPROVED
    if is_allowed:
        review.seat_counts = {}  # A rule allowed it, so it has no seats.
    if hasattr(review, "listed_votes"):
        return
    if is_allowed or review.is_untouched:
        review.listed_messages = review.listed_votes = []
        return
    review.listed_messages = rows.messages(review.pk) if getattr(review, "has_messages", True) else []
    review.listed_votes = rows.votes(review.pk)
    for vote in review.listed_votes:
        vote.review = review
