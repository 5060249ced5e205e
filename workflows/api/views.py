from functools import partial
from uuid import UUID

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, JsonResponse
from django_filters import rest_framework as filters
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import mixins, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.callers import caller, person
from accounts.models import User
from audit.models import Event
from audit.serializers import EventSerializer
from core.api import longpoll
from core.api.formats import DocumentParser
from core.api.longpoll import Wait, WaitQuery, defer_response
from core.api.paging import OldestFirst
from core.api.routing import UUID_PATTERN
from core.sizes import size_of
from core.validation import Choice, Strict
from reviews.api.bodies import Cancellation
from workflows import access, masking
from workflows.api import serializers
from workflows.api.serializers import DefinitionSerializer, RunSerializer, WorkflowSerializer, represent
from workflows.language import schema
from workflows.models import NAME_PATTERN, Run, Step, Workflow
from workflows.services import definitions, runs, signals
from workflows.states import RunState, StepState

# Not oneOf, since a definition also fits the shorter form.
_FOR_ANY_READER = {"anyOf": [{"$ref": f"#/components/schemas/{name}"} for name in ("Definition", "Workflow")]}


def definition_schema(request: HttpRequest) -> HttpResponse:
    return JsonResponse(schema.published(), json_dumps_params={"indent": 2})


@extend_schema_view(list=extend_schema(summary="List the workflows that the caller may start"))
class Workflows(mixins.ListModelMixin, viewsets.GenericViewSet):
    queryset = Workflow.objects.none()
    serializer_class = WorkflowSerializer
    pagination_class = OldestFirst
    parser_classes = [DocumentParser]
    lookup_field = "name"
    lookup_value_regex = NAME_PATTERN

    def get_queryset(self) -> QuerySet[Workflow]:
        return (
            access.startable_by(caller(self.request))
            .select_related("current")
            .annotate(size=size_of("current__definition"))
        )

    @extend_schema(
        summary="Save a new version", request=serializers.NewVersion, responses={201: DefinitionSerializer}
    )
    def create(self, request: Request) -> Response:
        """For administrators, and for a workflow's editors. The body may be YAML. A 400 lists every fault."""
        actor = person(request)
        workflow = definitions.publish(actor=actor, **serializers.NewVersion.check(request.data))
        return Response(DefinitionSerializer(workflow).data, 201)

    @extend_schema(summary="Read a workflow", responses={200: _FOR_ANY_READER})
    def retrieve(self, request: Request, name: str) -> Response:
        """Its editors also get `definition`, `warnings` and `schedule`."""
        workflow, who = self.get_object(), caller(request)
        edits = isinstance(who, User) and access.editable_by(who).contains(workflow)
        return Response((DefinitionSerializer if edits else WorkflowSerializer)(workflow).data)

    @extend_schema(
        summary="Start a run",
        request=serializers.NewRun,
        parameters=[Wait],
        responses={201: RunSerializer, 200: RunSerializer},
    )
    @action(["post"], detail=True, url_path="runs")
    def start(self, request: Request, name: str) -> Response:
        """The same `idempotency_key` again gives 200 and the same run.

        With `wait`, it is answered once the run is no longer `running`.
        """
        actor, wait = caller(request), longpoll.seconds_to_wait(request)
        if replay := longpoll.replay_of(request):
            run, status = runs.current(replay.row_id, seen_by=actor), replay.first_status
        else:
            run, created = runs.start(name, actor=actor, **serializers.NewRun.check(request.data))
            status = 201 if created else 200
            if run.state == RunState.RUNNING:
                read = partial(runs.current, run.pk, seen_by=actor)
                run = longpoll.read_if_quick(request, run, wait, read) or run
        headers = longpoll.wait_header(request, run, wait) if run.state == RunState.RUNNING else None
        return Response(represent([run], actor)[0], status, headers=headers)


class RunFilter(filters.FilterSet):
    state = filters.MultipleChoiceFilter(choices=RunState.choices, distinct=False)
    workflow = filters.CharFilter("workflow__name")


class ItemQuery(Strict):
    state = Choice(StepState.values, required=False)


class Runs(viewsets.GenericViewSet):
    queryset = Run.objects.none()
    serializer_class = RunSerializer
    filterset_class = RunFilter
    lookup_value_regex = UUID_PATTERN

    def get_queryset(self) -> QuerySet[Run]:
        return Run.objects.visible_to(caller(self.request))

    @extend_schema(summary="List runs, newest first")
    def list(self, request: Request) -> Response:
        page = self.paginate_queryset(
            self.filter_queryset(self.get_queryset()).annotate(size=serializers.run_size())
        )
        return self.get_paginated_response(represent(page or [], caller(request)))

    @extend_schema(summary="Read a run, or wait until it is not running", parameters=[WaitQuery])
    def retrieve(self, request: Request, pk: str) -> HttpResponse:
        run = runs.current(UUID(pk), seen_by=caller(request))
        return defer_response(request, run, is_unfinished=run.state == RunState.RUNNING) or _reply(
            request, run
        )

    @extend_schema(summary="Cancel a run, with its open reviews and sub-runs", request=Cancellation)
    @action(["post"], detail=True)
    def cancel(self, request: Request, pk: str) -> Response:
        return _reply(
            request, runs.cancel(UUID(pk), actor=caller(request), **Cancellation.check(request.data))
        )

    @extend_schema(summary="Resume a failed run from its failed step", request=None)
    @action(["post"], detail=True)
    def resume(self, request: Request, pk: str) -> Response:
        return _reply(request, runs.resume(UUID(pk), actor=caller(request)))

    @extend_schema(summary="Settle a step whose outcome is unknown", request=serializers.Resolution)
    @action(["post"], detail=True, url_path=r"steps/(?P<step>[\w-]+)/settle")
    def settle(self, request: Request, pk: str, step: str) -> Response:
        """For an administrator or the workflow's owner."""
        actor = person(request)
        return _reply(
            request, runs.settle(UUID(pk), step, actor=actor, **serializers.Resolution.check(request.data))
        )

    @extend_schema(
        summary="List the items of a step with for_each, in order",
        parameters=[ItemQuery],
        responses=serializers.ItemSerializer(many=True),
    )
    @action(
        ["get"],
        detail=True,
        url_path=r"steps/(?P<step>[\w-]+)/items",
        pagination_class=OldestFirst,
        filter_backends=[],
    )
    def items(self, request: Request, pk: str, step: str) -> Response:
        run = runs.current(UUID(pk), seen_by=caller(request))
        wanted = ItemQuery.check({"state": request.query_params.get("state")})
        items = runs.step_named(run, step).items.filter(**wanted).prefetch_related("sub_run")
        page: list[Step] = (
            self.paginate_queryset(items.annotate(size=size_of("item", "input", "output"))) or []
        )
        masking.hide_secrets(run, page)
        return self.get_paginated_response(serializers.ItemSerializer(page, many=True).data)

    @extend_schema(
        summary="Send a signal to a wait step",
        request=serializers.NewSignal,
        responses=serializers.SignalSerializer,
    )
    @action(["post"], detail=True, url_path=r"signals/(?P<name>[\w-]+)")
    def signal(self, request: Request, pk: str, name: str) -> Response:
        """For the step's `senders`. A signal that comes before its step is kept.

        One that comes after the step has timed out, or has had its signal, gets 409.
        """
        body = serializers.NewSignal.check(request.data)
        return Response(
            serializers.SignalSerializer(signals.send(UUID(pk), name, actor=caller(request), **body)).data
        )

    @extend_schema(summary="Read its audit trail, oldest first", responses=EventSerializer(many=True))
    @action(["get"], detail=True, pagination_class=OldestFirst, filter_backends=[])
    def events(self, request: Request, pk: str) -> Response:
        events = self.paginate_queryset(Event.objects.about(runs.current(UUID(pk), seen_by=caller(request))))
        return self.get_paginated_response(EventSerializer(events, many=True).data)


def _reply(request: Request, run: Run) -> Response:
    return Response(represent([run], caller(request))[0])
