"""What callers send."""

from rest_framework import serializers

from core.validation import AnyJSON, Choice, Flag, JSONObject, Strict, Text
from reviews.models import Execution, Kind
from reviews.services.grants import SCOPES

CLAIM_ID = "Random, and kept only in the caller's memory."


class Proposal(Strict):
    kind = Choice([Kind.ACTION.value], required=False)
    tool = Text(max_length=200)
    arguments = JSONObject()
    instructions = Text(required=False, help_text="What the reviewer should check.")
    reasoning = Text(required=False, help_text="Why the agent wants this.")
    context = AnyJSON(required=False, help_text="Background for the reviewer.")  # type: ignore[assignment]
    on_behalf_of = Text(required=False, max_length=254, help_text="A username or email. They cannot vote.")
    run_id = Text(required=False, max_length=200)
    node_id = Text(required=False, max_length=200)
    editable = Flag(required=False, help_text="Default: true.")
    timeout_seconds = serializers.IntegerField(
        required=False, min_value=1, max_value=2**31 - 1, help_text="Can only shorten the deadline."
    )
    idempotency_key = Text(required=False, max_length=255)
    checkpoint = AnyJSON(required=False, help_text="The agent's own state, returned only to it.")
    claim_id = Text(required=False, allow_blank=False, max_length=200, help_text=CLAIM_ID)


class Decision(Strict):
    decision = Text(max_length=50, help_text="`approve`, `reject`, or the value of one of the `options`.")
    payload_hash = Text(max_length=200, help_text="From the review, as you read it.")
    reason = Text(required=False, help_text="The agent reads this.")
    internal_note = Text(required=False, help_text="Only reviewers read this, in the admin.")
    arguments = JSONObject(required=False, help_text="An edit: the whole object.")
    allow_retry = Flag(required=False, help_text="With a rejection: the agent may ask again.")
    auto_approve = Choice(
        SCOPES, required=False, help_text="Also approve later calls like it, in this node or run."
    )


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
