"""Serializers for request bodies."""

from typing import Any

from django.conf import settings
from rest_framework import serializers

from attachments.services import MAX_NAMED
from core.validation import (
    AnyJSON,
    CallbackUrl,
    Choice,
    Flag,
    Id,
    JSONObject,
    JSONSchema,
    ShortList,
    Strict,
    Text,
)
from reviews.models import Execution, Kind
from reviews.services.grants import SCOPES

MAX_MESSAGES = 1000
CLAIM_ID = "Random, and kept only in the caller's memory."


class TranscriptMessage(Strict):
    role = Text(max_length=50, help_text="Such as `user`, `assistant` or `tool`.")
    text = Text(allow_blank=True)


class Proposal(Strict):
    kind = Choice([Kind.ACTION.value, Kind.QUESTION.value], required=False)
    tool = Text(required=False, allow_blank=False, max_length=200, help_text="Required for an action.")
    arguments = JSONObject(required=False, help_text="Required for an action.")
    response_schema = JSONObject(required=False, help_text="For a question: MCP elicitation's flat subset.")
    callback_url = CallbackUrl()
    instructions = Text(required=False, help_text="What the reviewer should check.")
    reasoning = Text(required=False, help_text="Why the agent wants this.")
    context = AnyJSON(required=False, help_text="Background for the reviewer.")  # type: ignore[assignment]
    transcript = ShortList(
        child=TranscriptMessage(), max_length=MAX_MESSAGES, help_text="The conversation so far, oldest first."
    )
    attachments = ShortList(child=Id(), max_length=MAX_NAMED, help_text="Ids of this agent's uploads.")
    on_behalf_of = Text(required=False, max_length=254, help_text="A username or email. They cannot vote.")
    run_id = Text(required=False, max_length=200)
    node_id = Text(required=False, max_length=200)
    editable = Flag(required=False, help_text="Default: true.")
    edit_schema = JSONSchema(
        required=False, help_text="A JSON Schema that an edit must fit, besides the tool's."
    )
    timeout_seconds = serializers.IntegerField(
        required=False, min_value=1, max_value=2**31 - 1, help_text="Can only shorten the deadline."
    )
    idempotency_key = Text(required=False, max_length=255)
    checkpoint = AnyJSON(required=False, help_text="The agent's own state, returned only to it.")
    claim_id = Text(required=False, allow_blank=False, max_length=200, help_text=CLAIM_ID)

    def validate(self, proposal: dict[str, Any]) -> dict[str, Any]:
        is_question = proposal.get("kind") == Kind.QUESTION
        needed = ["instructions"] if is_question else ["tool", "arguments"]
        faults = {name: ["This field is required."] for name in needed if proposal.get(name) in (None, "")}
        if "response_schema" in proposal and not is_question:
            faults["response_schema"] = ['This goes with "kind": "question".']
        if faults:
            raise serializers.ValidationError(faults)
        return {"tool": "question"} | proposal


class Decision(Strict):
    decision = Text(max_length=50, help_text="`approve`, `reject`, or the value of one of the `options`.")
    payload_hash = Text(max_length=200, help_text="From the review, as you read it.")
    reason = Text(required=False, help_text="The agent reads this.")
    internal_note = Text(required=False, help_text="Only reviewers read this, in the admin.")
    arguments = JSONObject(required=False, help_text="An edit: the whole object.")
    answer = AnyJSON(required=False, help_text="To a question.")
    allow_retry = Flag(required=False, help_text="With a rejection: the agent may ask again.")
    auto_approve = Choice(
        SCOPES, required=False, help_text="Also approve later calls like it, in this node or run."
    )


class BatchItem(Decision):
    id = serializers.UUIDField()


class Batch(Strict):
    decisions = serializers.ListField(
        child=JSONObject(), help_text="Each is a decision, with the review's `id`."
    )

    def to_internal_value(self, data: Any) -> Any:
        limit = settings.SECONDKEY_MAX_BATCH
        if isinstance(listed := data.get("decisions"), list) and len(listed) > limit:
            raise serializers.ValidationError(
                {"decisions": [f"More than the limit of {limit} (SECONDKEY_MAX_BATCH)."]}
            )
        return super().to_internal_value(data)


class Passing(Strict):
    to = Text(max_length=254, help_text="A username or email.")
    reason = Text(required=False)


class Claim(Strict):
    claim_id = Text(max_length=200, help_text=CLAIM_ID)


class Outcome(Claim):
    status = Choice([Execution.SUCCEEDED.value, Execution.FAILED.value, Execution.UNKNOWN.value])
    result = AnyJSON(required=False)


class Settlement(Strict):
    status = Choice([Execution.SUCCEEDED.value, Execution.FAILED.value])
    result = AnyJSON(required=False)
    reason = Text(required=False)


class Cancellation(Strict):
    reason = Text(required=False)


class NewMessage(Strict):
    text = Text()


class StatusUpdate(Strict):
    status = Choice(["APPROVED", "REJECTED"])
    reviewMessage = Text(required=False)
    payload = JSONObject(required=False, help_text="An edit: the whole object.")
