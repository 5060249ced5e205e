"""Routes for grants and the stop switch."""

from uuid import UUID

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import mixins, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.callers import administrator, person
from accounts.models import Agent
from core.api.routing import UUID_PATTERN
from core.configuration import find
from core.validation import OptionalText, Strict, Text
from reviews.models import Grant, Stop
from reviews.services import grants, stops


class NewGrant(Strict):
    agent = Text(max_length=100)
    tool = Text(max_length=200)
    run_id = Text(max_length=200)
    node_id = Text(required=False, max_length=200)
    rule = Text(required=False, max_length=100, help_text="Default: the policy's default.")
    lifetime_seconds = serializers.IntegerField(required=False, min_value=1, max_value=2**31 - 1)


class GrantSerializer(serializers.ModelSerializer):
    giver = serializers.CharField()
    agent = serializers.CharField(source="agent_name")
    node_id = OptionalText()
    state = serializers.ChoiceField(["active", "expired", "revoked"])

    class Meta:
        model = Grant
        fields = [
            "id",
            "state",
            "giver",
            "agent",
            "tool",
            "rule",
            "run_id",
            "node_id",
            "uses",
            "created_at",
            "expires_at",
        ]


@extend_schema_view(
    list=extend_schema(summary="List your grants; for an administrator or auditor, everyone's")
)
class Grants(mixins.ListModelMixin, viewsets.GenericViewSet):
    queryset = Grant.objects.none()
    serializer_class = GrantSerializer
    lookup_value_regex = UUID_PATTERN

    def get_queryset(self) -> QuerySet[Grant]:
        return Grant.objects.visible_to(person(self.request)).select_related("giver", "agent")

    @extend_schema(summary="Approve calls in advance", request=NewGrant, responses={201: GrantSerializer})
    def create(self, request: Request) -> Response:
        actor = person(request)
        return Response(GrantSerializer(grants.give(actor=actor, **NewGrant.check(request.data))).data, 201)

    @extend_schema(summary="Revoke a grant", request=None)
    @action(["post"], detail=True)
    def revoke(self, request: Request, pk: str) -> Response:
        return Response(GrantSerializer(grants.revoke(UUID(pk), actor=person(request))).data)


class Switch(Strict):
    agent = Text(required=False, allow_blank=False, help_text="Leave it out for everything.")
    reason = Text(required=False)


class StopSerializer(serializers.ModelSerializer):
    agent = serializers.CharField(allow_null=True)

    class Meta:
        model = Stop
        fields = ["agent", "reason", "created_by", "created_at"]


@extend_schema_view(list=extend_schema(summary="List the stop switches that are on"))
class Stops(mixins.ListModelMixin, viewsets.GenericViewSet):
    """For administrators."""

    queryset = Stop.objects.none()
    serializer_class = StopSerializer

    def get_queryset(self) -> QuerySet[Stop]:
        administrator(self.request)
        return Stop.objects.all()

    @extend_schema(summary="Stop one agent, or everything", request=Switch, responses={201: StopSerializer})
    def create(self, request: Request) -> Response:
        actor, body = administrator(request).actor, Switch.check(request.data)
        return Response(
            StopSerializer(stops.stop(_agent(body), actor=actor, reason=body.get("reason", ""))).data, 201
        )

    @extend_schema(summary="Lift a stop", request=Switch, responses={204: None})
    @action(["post"], detail=False)
    def lift(self, request: Request) -> Response:
        actor, body = administrator(request).actor, Switch.check(request.data)
        stops.lift(_agent(body), actor=actor, reason=body.get("reason", ""))
        return Response(status=204)


def _agent(body: dict[str, str]) -> Agent | None:
    return find(Agent, body["agent"], "agent") if "agent" in body else None
