from datetime import time
from typing import Any, cast
from uuid import UUID

from django.conf import settings
from django.http import HttpResponse
from django_filters import rest_framework as filters
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView
from simplejson import RawJSON

from accounts.callers import agent, caller, person
from accounts.models import User
from audit.models import Event
from audit.serializers import EventSerializer
from core import exactjson
from core.api import longpoll, lookups
from core.api.formats import ResultParser
from core.api.longpoll import Wait, WaitQuery, defer_response
from core.api.paging import NewestFirst, OldestFirst
from core.api.routing import UUID_PATTERN
from core.errors import Problem, TooMany
from core.periods import Bound, Period
from core.sizes import size_of
from reviews import masking, subjects
from reviews.api import bodies, scope
from reviews.api.serializers import (
    BatchResultsSerializer,
    DecidedSerializer,
    RevealedSerializer,
    ReviewSerializer,
    represent,
)
from reviews.models import Execution, Review, State
from reviews.services import claims, decisions, locking, proposals, refreshing, team, thread

BATCH_REPLY_BODIES = 4  # A batch stops once its reply is this many times the largest request.


def _reply(request: Request, review: Review, *, status: int = 200, claim_id: str | None = None) -> Response:
    return Response(represent([review], caller(request), claim_id=claim_id)[0], status)


def _decide_each(items: list[dict[str, Any]], actor: User, done: list[str]) -> list[RawJSON]:
    """`done` has the results so far, if the request is replayed because an edit needed facts."""
    room = BATCH_REPLY_BODIES * settings.SECONDKEY_MAX_BODY_BYTES - sum(map(len, done))
    for item in items[len(done) :]:
        done.append(exactjson.dumps(_decide_one(item, actor, has_room=room > 0)))
        room -= len(done[-1])
    return [RawJSON(result) for result in done]


def _decide_one(item: dict[str, Any], actor: User, *, has_room: bool) -> dict[str, Any]:
    try:
        if not has_room:
            raise TooMany(
                "Not decided: the reviews before it filled the reply. Send it again.", code="reply_full"
            )
        ballot = bodies.BatchItem.check(item)
        review = decisions.decide(ballot.pop("id"), decisions.Ballot(**ballot), actor=actor)
    except Problem as problem:
        return {"id": item.get("id"), "status": problem.status, "problem": problem.document()}
    return {"id": item["id"], "status": 200, "review": represent([review], actor)[0]}


@extend_schema_field(str)
class BoundFilter(filters.Filter):
    field_class = Bound


class ReviewFilter(filters.FilterSet):
    state = filters.MultipleChoiceFilter(choices=State.choices, distinct=False)
    execution = filters.MultipleChoiceFilter(choices=Execution.choices, distinct=False)
    run_id = filters.CharFilter()
    tool = filters.CharFilter()
    idempotency_key = filters.CharFilter()
    agent = filters.CharFilter("agent_name")
    since = BoundFilter("created_at", "gte", time_of_day=time.min, help_text="A day, or a time in ISO 8601.")
    until = BoundFilter("created_at", "lte", time_of_day=time.max, help_text="The same. A day counts whole.")


class Reviews(viewsets.GenericViewSet):
    queryset = Review.objects.none()
    serializer_class = ReviewSerializer
    filterset_class = ReviewFilter
    lookup_value_regex = UUID_PATTERN

    @extend_schema(summary="List the reviews that concern the caller, newest first", parameters=[scope.Scope])
    def list(self, request: Request) -> Response:
        found = scope.reviews_for(request)
        matching: Any = self.filter_queryset(found.newest_first(Period(request.query_params)))
        cast(NewestFirst, self.paginator).ordering = matching.query.order_by
        reviews = self.paginate_queryset(matching.with_size())
        reply = self.get_paginated_response(represent(reviews or [], caller(request)))
        if not found.is_complete:
            reply["Secondkey-Search"] = "incomplete"
        return reply

    @extend_schema(
        summary="Propose an action",
        request=bodies.Proposal,
        responses={201: ReviewSerializer, 200: ReviewSerializer},
    )
    @lookups.replayable
    def create(self, request: Request) -> Response:
        """For agents. The same `idempotency_key` again gives 200 and the same review."""
        actor = agent(request)
        proposal = bodies.Proposal.check(request.data)
        review, created = proposals.propose(actor=actor, **proposal)
        return _reply(request, review, status=201 if created else 200, claim_id=proposal.get("claim_id"))

    @extend_schema(summary="Read a review, or wait for its decision", parameters=[WaitQuery])
    def retrieve(self, request: Request, pk: str) -> HttpResponse:
        review = locking.current(UUID(pk), seen_by=caller(request), just_saved=longpoll.just_saved(request))
        deferred = defer_response(request, review, is_unfinished=review.is_pending, due=review.due_at)
        return deferred or _reply(request, review)

    @extend_schema(
        summary="Approve, edit or reject",
        request=bodies.Decision,
        parameters=[Wait],
        responses=DecidedSerializer,
    )
    @action(["post"], detail=True)
    @lookups.replayable
    def decision(self, request: Request, pk: str) -> Response:
        """For people. 409 if the hash is stale or the review was settled otherwise.

        With `wait`, a decision on a workflow's step is answered once the run is no longer `running`.
        """
        actor, wait = person(request), longpoll.seconds_to_wait(request)

        def with_progress(review: Review) -> tuple[Review, subjects.Progress | None]:
            return review, subjects.of(review).progress(review, actor) if wait else None

        def read() -> tuple[Review, subjects.Progress | None]:
            return with_progress(locking.read_again(review, seen_by=actor))

        if longpoll.replay_of(request):
            review, progress = with_progress(locking.current(UUID(pk), seen_by=actor))
        else:
            ballot = decisions.Ballot(**bodies.Decision.check(request.data))
            review, progress = decided = with_progress(decisions.decide(UUID(pk), ballot, actor=actor))
            if progress and progress.is_running:
                review, progress = longpoll.read_if_quick(request, progress.row, wait, read) or decided
        if progress is None:
            return _reply(request, review)
        headers = longpoll.wait_header(request, progress.row, wait) if progress.is_running else None
        return Response(represent([review], actor)[0] | progress.fields, headers=headers)

    @extend_schema(
        summary="Decide many, each by itself",
        operation_id="reviews_batch",
        request=bodies.Batch,
        responses=BatchResultsSerializer,
    )
    @action(["post"], detail=False, url_path="decisions")
    @lookups.replayable
    def batch(self, request: Request) -> Response:
        actor = person(request)
        items = bodies.Batch.check(request.data)["decisions"]
        return Response({"results": _decide_each(items, actor, lookups.state_of(request).done)})

    @extend_schema(summary="Fetch a pending review's facts again", request=None)
    @action(["post"], detail=True)
    @lookups.replayable
    def refresh(self, request: Request, pk: str) -> Response:
        """For its approvers and administrators. If a watched fact has changed, earlier votes are void."""
        return _reply(request, refreshing.refresh(UUID(pk), actor=person(request)))

    @extend_schema(summary="Take back your approval, within its undo window", request=None)
    @action(["post"], detail=True)
    def undo(self, request: Request, pk: str) -> Response:
        return _reply(request, decisions.undo(UUID(pk), actor=person(request)))

    @extend_schema(summary="Claim an approval, to run it once", request=bodies.Claim)
    @action(["post"], detail=True)
    @lookups.replayable
    def claim(self, request: Request, pk: str) -> Response:
        """Run the reply's `arguments`, and only if `execution.claimed_by_you` is true."""
        actor = agent(request)
        claim_id = bodies.Claim.check(request.data)["claim_id"]
        return _reply(request, claims.claim(UUID(pk), claim_id, actor=actor), claim_id=claim_id)

    @extend_schema(summary="Report what happened", request=bodies.Outcome)
    @action(["post"], detail=True, parser_classes=[ResultParser])
    def outcome(self, request: Request, pk: str) -> Response:
        actor = agent(request)
        outcome = bodies.Outcome.check(request.data)
        return _reply(request, claims.report(UUID(pk), actor=actor, **outcome), claim_id=outcome["claim_id"])

    @extend_schema(summary="Settle an unknown outcome", request=bodies.Settlement)
    @action(["post"], detail=True)
    def settle(self, request: Request, pk: str) -> Response:
        """For a reviewer or an administrator who has checked whether the action happened."""
        actor = person(request)
        return _reply(request, claims.settle(UUID(pk), actor=actor, **bodies.Settlement.check(request.data)))

    @extend_schema(summary="Cancel a review, or an approval not yet claimed", request=bodies.Cancellation)
    @action(["post"], detail=True)
    def cancel(self, request: Request, pk: str) -> Response:
        body = bodies.Cancellation.check(request.data)
        return _reply(request, decisions.cancel(UUID(pk), actor=caller(request), **body))

    @extend_schema(summary="Pass it to a named person, who takes your seat", request=bodies.Passing)
    @action(["post"], detail=True, url_path="pass")
    def pass_on(self, request: Request, pk: str) -> Response:
        actor = person(request)
        return _reply(request, team.pass_on(UUID(pk), actor=actor, **bodies.Passing.check(request.data)))

    @extend_schema(
        summary="Read its secret fields, on the record", request=None, responses=RevealedSerializer
    )
    @action(["post"], detail=True)
    def reveal(self, request: Request, pk: str) -> Response:
        return Response(RevealedSerializer(masking.reveal(UUID(pk), actor=person(request))).data)

    @extend_schema(summary="Ask or answer on a pending review", request=bodies.NewMessage)
    @action(["post"], detail=True)
    def messages(self, request: Request, pk: str) -> Response:
        text = bodies.NewMessage.check(request.data)["text"]
        return _reply(request, thread.post(UUID(pk), text, actor=caller(request)))

    @extend_schema(summary="Read its audit trail, oldest first", responses=EventSerializer(many=True))
    @action(["get"], detail=True, pagination_class=OldestFirst, filter_backends=[])
    def events(self, request: Request, pk: str) -> Response:
        review = locking.current(UUID(pk), seen_by=caller(request))
        events = self.paginate_queryset(Event.objects.about(review).annotate(size=size_of("data", "text")))
        return self.get_paginated_response(EventSerializer(events, many=True).data)


class StatusUpdate(APIView):
    @extend_schema(
        summary="Decide by status",
        tags=["compatibility"],
        request=bodies.StatusUpdate,
        responses=ReviewSerializer,
    )
    @lookups.replayable
    def patch(self, request: Request, id: str) -> Response:
        """For front ends written to this shape. It has no hash, so it works only on an unedited review."""
        actor = person(request)
        body = bodies.StatusUpdate.check(request.data)
        approves = body["status"] == "APPROVED"
        ballot = decisions.Ballot(
            decision="approve" if approves else "reject",
            payload_hash=None,
            reason=body.get("reviewMessage", ""),
            arguments=body.get("payload") if approves else None,
        )
        return _reply(request, decisions.decide(UUID(id), ballot, actor=actor))
