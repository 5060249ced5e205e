"""Routes that record and list observations."""

from datetime import UTC, datetime
from typing import Any

from django.core.validators import MinValueValidator
from django_filters import rest_framework as filters
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.callers import agent, caller
from accounts.models import Agent
from core.api.formats import ResultParser
from core.errors import Forbidden, Invalid
from core.validation import AnyJSON, JSONObject, OptionalText, ShortList, Strict, Text
from observations import masking, services
from observations.models import Observation
from reviews.policy.rules import Effect
from tools.registry import tool_named

MAX_CALLS = 1000
EFFECTS = [each.value for each in Effect]


class ObservedCall(Strict):
    tool = Text(max_length=200)
    arguments = JSONObject()
    context = AnyJSON(required=False)  # type: ignore[assignment]
    reasoning = Text(required=False)
    on_behalf_of = Text(required=False, max_length=254)
    run_id = Text(required=False, max_length=200)
    node_id = Text(required=False, max_length=200)
    idempotency_key = Text(required=False, max_length=255, help_text="With one, a repeat is not counted.")
    called_at = serializers.DateTimeField(
        required=False, validators=[MinValueValidator(datetime(2000, 1, 1, tzinfo=UTC))]
    )


class ObservedCalls(Strict):
    calls = ShortList(
        child=AnyJSON(allow_null=True),
        max_length=MAX_CALLS,
        help_text="Each has `tool` and `arguments`, and may have `context`, `reasoning`, `on_behalf_of`, "
        "`run_id`, `node_id`, `idempotency_key` and `called_at`.",
    )

    def validate(self, body: dict[str, Any]) -> dict[str, Any]:
        if "calls" not in body:
            raise serializers.ValidationError({"calls": ["This field is required."]})
        return body


class RefusedCallSerializer(serializers.Serializer):
    index = serializers.IntegerField()
    problem = JSONObject()


class ReceiptSerializer(serializers.Serializer):
    recorded = serializers.IntegerField()
    repeated = serializers.IntegerField(help_text="Calls whose idempotency key was recorded before.")
    refused = RefusedCallSerializer(many=True)
    server_tools = serializers.ListField(
        child=serializers.CharField(), help_text="Those of these tools that the server runs, once proposed."
    )


class ObservationSerializer(serializers.Serializer):
    id = serializers.UUIDField()
    agent = serializers.CharField(source="agent_name")
    tool = serializers.CharField()
    arguments = JSONObject()
    context = AnyJSON(allow_null=True)  # type: ignore[assignment]
    reasoning = OptionalText()
    on_behalf_of = OptionalText()
    run_id = OptionalText()
    node_id = OptionalText()
    would = serializers.ChoiceField(EFFECTS, help_text="Under the policy in force when it was recorded.")
    rule = serializers.CharField()
    rule_reason = serializers.CharField()
    rule_errors = JSONObject(allow_null=True, help_text="The rules that could not be evaluated, by name.")
    approvers = JSONObject(help_text="How many of each role. Empty unless `would` is `review`.")
    policy_version = serializers.IntegerField()
    called_at = serializers.DateTimeField()
    created_at = serializers.DateTimeField()


class ObservationFilter(filters.FilterSet):
    tool = filters.CharFilter()
    agent = filters.CharFilter("agent_name")
    run_id = filters.CharFilter()
    would = filters.ChoiceFilter(choices=[(each, each) for each in EFFECTS])


class Observations(viewsets.GenericViewSet):
    queryset = Observation.objects.none()
    serializer_class = ObservationSerializer
    filterset_class = ObservationFilter
    parser_classes = [ResultParser]  # The calls have happened, and one odd value must not lose the rest.

    @extend_schema(summary="List observed calls, newest first")
    def list(self, request: Request) -> Response:
        """An agent gets its own. Administrators and auditors get all, with secret fields masked."""
        who = caller(request)
        if not (isinstance(who, Agent) or who.reads_everything):
            raise Forbidden("Only an administrator or an auditor can list observations.", code="auditor_only")
        matching: Any = self.filter_queryset(Observation.objects.visible_to(who))
        page = self.paginate_queryset(matching.with_size()) or []
        shown = page if isinstance(who, Agent) else [masking.for_people(each) for each in page]
        return self.get_paginated_response(ObservationSerializer(shown, many=True).data)

    @extend_schema(
        summary="Report calls that ran without asking",
        request=ObservedCalls,
        responses={201: ReceiptSerializer},
    )
    def create(self, request: Request) -> Response:
        """For agents. A call with a fault is refused alone. If every call has one, the reply is 400."""
        actor, calls, refused = agent(request), [], {}
        for index, call in enumerate(ObservedCalls.check(request.data)["calls"]):
            try:
                calls.append(ObservedCall.check(call))
            except Invalid as problem:
                refused[index] = problem
        if refused and not calls:
            index, first = next(iter(refused.items()))
            faults = [fault.under(f"calls[{index}]") for fault in first.faults]
            raise Invalid.listing(faults) if faults else Invalid.at(f"calls[{index}]", first.detail)
        recorded = len(services.record(calls, actor=actor))
        tools = {name: tool_named(name) for name in {call["tool"] for call in calls}}
        receipt = {
            "recorded": recorded,
            "repeated": len(calls) - recorded,
            "refused": [{"index": index, "problem": each.document()} for index, each in refused.items()],
            "server_tools": sorted(name for name, tool in tools.items() if tool and tool.runs),
        }
        return Response(receipt, 201)
