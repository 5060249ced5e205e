"""A gateway call's steps in the database. Any process can take the next one, also after a restart."""

from datetime import timedelta
from typing import Any, NamedTuple
from uuid import UUID

from django.conf import settings
from django.db import IntegrityError
from django.db.models import Q, QuerySet
from django.utils import timezone

from accounts.models import Agent
from calls import attempts, making
from calls.attempts import Lease
from calls.models import Call, CallState
from calls.owners import Delay, Ready
from core import wakeups
from core.db.prepared import Prepared
from core.db.transactions import atomic
from core.errors import Conflict
from gateway import observing
from gateway.access import Connection
from gateway.models import OpenCall
from gateway.subject import SUBJECT_TYPE
from reviews import rows, subjects
from reviews.models import Execution, Review, State
from reviews.services import locking, proposals, results, stops
from reviews.services.dispatch import ApprovedCall
from reviews.services.rechecks import FactsUnavailable
from reviews.services.rejudging import Refusal

CALL_SECONDS = 600
TOLD_FOR = timedelta(hours=1)  # After that, a repeat of a refused call is a new proposal.


class Asked(NamedTuple):
    """One `tools/call` request."""

    tool: str
    arguments: dict[str, Any]
    request: str  # A digest that a cancellation can name.
    run_id: str
    traceparent: str | None


class Step(NamedTuple):
    """Where a call stands. With a `lease`, it is claimed and must be made now."""

    review: Review
    lease: Lease | None = None
    obstacle: str = ""  # Why an approved call cannot start just now.
    holds_result: bool = False


class Replaced(Conflict):
    def __init__(self) -> None:
        super().__init__("This request was cancelled, or a later, identical one has taken its place.")


class GatewayCall(ApprovedCall):
    """It is never queued. The request that waits for it makes it, so that its progress can be streamed."""

    def __init__(self, review: Review, *, has_waited: bool) -> None:
        super().__init__(review)
        self.has_waited = has_waited

    def _changed_facts(self) -> Refusal | None:
        """A call that starts as it is proposed has just fetched them."""
        return super()._changed_facts() if self.has_waited else None

    def _may_repeat(self) -> bool:
        """A later attempt only carries the input that the tool asked for. It repeats nothing."""
        return True

    def _ready(self, call: Call) -> Ready:
        return Ready(dict, CALL_SECONDS, idempotent=False, traceparent=self.review.traceparent)


def begin(connection: Connection, asked: Asked) -> Step | None:
    """Join the open call with these arguments, or else propose a new one. If policy allows it, claim it.

    None means that the call is only observed, and has been recorded.
    """
    key = connection.digest(asked.tool, asked.arguments)
    while True:
        if (review_id := _open_call.first(key)) and (step := _join(review_id, asked)):
            return step
        if connection.server.observe and observing.record_if_free(
            _draft(connection, asked), connection.caller
        ):
            return None
        try:
            return _propose(connection, asked, key)
        except IntegrityError:
            if not _open_call.first(key):  # Otherwise an identical request came first.
                raise


def look_again(review_id: UUID, asked: Asked, *, may_start: bool) -> Step:
    with locking.locked(review_id, seen_by=None) as review:
        mine = OpenCall.objects.filter(review=review, request=asked.request)
        # The lock keeps a cancellation from slipping between this check and the claim.
        if not mine.select_for_update().exists():
            raise Replaced
        step = _start(review, 1, has_waited=True) if may_start and is_approved(review) else Step(review)
        if step.lease or has_ended(review):
            mine.delete()
        return step


@atomic()
def cancel(request: str) -> None:
    """The review stays open, but this request will no longer start its call."""
    waiting = OpenCall.objects.filter(request=request)
    for review_id in list(waiting.values_list("review", flat=True)):
        wakeups.announce(review_id)
    waiting.update(request="")


def finish(connection: Connection, asked: Asked, call: Call, result: Any) -> Review:
    """Record how the call ended. If its result is held back, a repeat can fetch it later."""
    review: Review = making.report(call, result).row
    if review.execution == Execution.CLAIMED:
        # An identical call may be open by now. This one can then be fetched only by the request that made it.
        key = connection.digest(asked.tool, asked.arguments)
        key = connection.digest(str(review.pk)) if _open_call.first(key) else key
        OpenCall.objects.create(key=key, review=review, request=asked.request)
    return review


@atomic()
def pause(call: Call) -> None:
    """The tool has asked the client for input. If none comes, the outcome becomes unknown."""
    review = rows.for_update.one(UUID(call.owner_id))
    call.state, call.finished_at = CallState.ENDED, timezone.now()
    if call.save_if(state=CallState.RUNNING):
        review.due_at = timezone.now() + settings.SECONDKEY_OUTCOME_WINDOW
        review.save_later()


def resume(review_id: UUID, number: int) -> Step:
    """Go on with the client's input, on the same claim. Each pause can be resumed once."""
    with locking.locked(review_id, seen_by=None) as review:
        is_used = Call.objects.of(ApprovedCall.kind, [review_id]).filter(number__gt=number).exists()
        if is_used or review.execution != Execution.CLAIMED:
            raise Conflict("That input was already given, or came too late.")
        step = _start(review, number + 1)
        if step.lease:
            review.due_at = None
            review.save_later()
        return step


def is_approved(review: Review) -> bool:
    return (review.state, review.execution) == (State.APPROVED, Execution.UNCLAIMED)


def has_ended(review: Review) -> bool:
    return review.execution not in (Execution.UNCLAIMED, Execution.CLAIMED)


@Prepared
def _open_call(key: str) -> QuerySet[OpenCall, UUID]:
    return OpenCall.objects.filter(key=key).values_list("review", flat=True)


def _join(review_id: UUID, asked: Asked) -> Step | None:
    with locking.locked(review_id, seen_by=None) as review:
        _stale().filter(review=review).delete()
        if not OpenCall.objects.filter(review=review).update(request=asked.request):
            return None
        if has_ended(review):
            OpenCall.objects.filter(review=review).delete()
        wakeups.announce(review.pk)  # For the request that waited until now.
        return Step(review)


def _stale() -> QuerySet[OpenCall]:
    now = timezone.now()
    refused = Q(review__execution=Execution.VOID, review__updated_at__lt=now - TOLD_FOR)
    unfetched = Q(review__finished_at__lt=now - settings.SECONDKEY_CLAIM_WINDOW)
    return OpenCall.objects.filter(refused | unfetched | Q(review__purged_at__isnull=False))


def _propose(connection: Connection, asked: Asked, key: str) -> Step:
    review = _draft(connection, asked)
    subject: Any = subjects.of(review)
    subject.work_ahead(review)
    with atomic():
        proposals.submit(review, connection.caller)
        step = _start(review, 1) if is_approved(review) else Step(review)
        if not (step.lease or has_ended(review)):
            _stale().delete()
            OpenCall.objects.create(key=key, review=review, request=asked.request)
        return step


def _draft(connection: Connection, asked: Asked) -> Review:
    server, caller = connection.server, connection.caller
    definition = server.available(asked.tool) or {}
    if isinstance(caller, Agent):
        who: dict[str, Any] = {"agent": caller, "agent_name": caller.name, "proposer": f"agent {caller.pk}"}
    else:
        who = {"agent_name": f"mcp:{server}", "proposer": connection.identity}
        who |= {"starter": caller, "on_behalf_of": caller.username}
    return Review(
        subject_type=SUBJECT_TYPE,
        tool=f"{server}.{asked.tool}",
        arguments=asked.arguments,
        edit_schema=definition.get("inputSchema"),
        run_id=asked.run_id,
        traceparent=asked.traceparent,
        **who,
    )


def _start(review: Review, number: int, *, has_waited: bool = False) -> Step:
    """Make the checks that come before any call by the server, and claim it."""
    about = {"target": review.tool, "caller": review.proposer, "destination": review.destination}
    call = Call(kind=ApprovedCall.kind, owner_id=str(review.pk), number=number, maybe_ran=number > 1, **about)
    match GatewayCall(review, has_waited=has_waited).start(call):
        case Ready() as ready:
            return Step(review, attempts.lease(call, ready), holds_result=results.is_needed(review))
        case Delay():
            return Step(review, obstacle=(stops.obstacle(review) or FactsUnavailable()).detail)
    return Step(review)
