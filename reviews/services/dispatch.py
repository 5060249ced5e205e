"""Approved calls to tools that the server runs. The agent never holds their credential."""

from datetime import datetime, timedelta
from functools import partial
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from audit.actors import SYSTEM, Actor
from core.db.prepared import Prepared
from core.outbound import CallError, NeverLeft, Refused, Unclear
from reviews import subjects
from reviews.models import Dispatch, Execution, Review, State
from reviews.services import claims, decisions, stops
from reviews.services.changes import announce_unknown
from reviews.services.locking import locked
from tools import leases, runners
from tools.models import Tool
from tools.runners.base import Call

MAX_ATTEMPTS = 4
TIMEOUT_SECONDS = 60


class AgentsCall(subjects.Subject):
    """The subject of a review that an agent opened itself."""

    def take_result(self, review: Review, actor: Actor) -> None:
        if (
            review.run_by_server
            and review.state == State.APPROVED
            and review.execution == Execution.UNCLAIMED
        ):
            Dispatch.objects.create(review=review)
            line.job.hint()


class Calls(leases.Line[UUID]):
    def waiting(self) -> list[UUID]:
        return _waiting(timezone.now())

    def lapsed(self) -> list[UUID]:
        return _lapsed(timezone.now())

    def lease(self, key: UUID) -> leases.Lease | None:
        with locked(key, seen_by=None) as review:
            dispatch = _due(timezone.now(), in_flight=False).filter(pk=key).first()
            return _begin(review, dispatch) if dispatch else None

    def put_off(self, key: UUID, until: datetime) -> None:
        Dispatch.objects.filter(pk=key, in_flight=False).update(due_at=until)

    def recover(self, key: UUID, error: Unclear) -> None:
        _report(key, _due(timezone.now(), in_flight=True).filter(pk=key), error)


def _due(now: datetime, *, in_flight: bool) -> QuerySet[Dispatch]:
    return Dispatch.objects.filter(in_flight=in_flight, due_at__lte=now).order_by("due_at")


@Prepared
def _waiting(now: datetime) -> QuerySet[Dispatch, UUID]:
    return _due(now, in_flight=False).values_list("pk", flat=True)[:2]


@Prepared
def _lapsed(now: datetime) -> QuerySet[Dispatch, UUID]:
    return _due(now, in_flight=True).values_list("pk", flat=True)


def _begin(review: Review, dispatch: Dispatch) -> leases.Lease | None:
    if review.execution not in (Execution.UNCLAIMED, Execution.CLAIMED):
        dispatch.delete()  # It was cancelled, or went void.
        return None
    if why := _objection(review):
        _give_up(review, dispatch, why)
        return None
    if obstacle := stops.obstacle(review):
        stops.park(dispatch, obstacle)
        return None
    if review.execution == Execution.UNCLAIMED:
        claims.take(review, None, actor=SYSTEM)
    tool = Tool.objects.get(name=review.tool)
    if not tool.runs:
        _conclude(review, dispatch, Refused(f'The tool "{tool}" no longer says how it is called.'))
        return None
    dispatch.in_flight, dispatch.parked, dispatch.due_at = True, False, leases.expiry()
    dispatch.idempotent = runners.is_idempotent(tool)
    dispatch.attempt += 1
    dispatch.save()
    held = Dispatch.objects.filter(pk=review.pk, in_flight=True, attempt=dispatch.attempt)
    call = Call(review.arguments, str(review.pk), TIMEOUT_SECONDS, dispatch.maybe_ran)
    return leases.Lease(
        call=partial(runners.run, tool, call),
        timeout=TIMEOUT_SECONDS,
        renew=lambda: held.update(due_at=leases.expiry()),
        report=partial(_report, review.pk, held),
    )


def _objection(review: Review) -> str:
    if refusal := subjects.of(review).guard(review).refusal(review.tool, review.arguments):
        return refusal.detail
    return "" if review.agent and review.agent.is_active else "Its agent has been deactivated."


def _give_up(review: Review, dispatch: Dispatch, why: str) -> None:
    if review.execution == Execution.UNCLAIMED:
        dispatch.delete()
        decisions.withdraw(review, actor=SYSTEM, reason=why)
    else:
        dispatch.attempt = MAX_ATTEMPTS
        _conclude(review, dispatch, NeverLeft(why))


def _report(review_id: UUID, held: QuerySet[Dispatch], result: Any) -> None:
    with locked(review_id, seen_by=None) as review:
        if dispatch := held.first():
            _conclude(review, dispatch, result)


def _conclude(review: Review, dispatch: Dispatch, result: Any) -> None:
    is_safe_to_repeat = leases.is_safe_to_repeat(result, idempotent=dispatch.idempotent)
    if is_safe_to_repeat and dispatch.attempt < MAX_ATTEMPTS:
        dispatch.in_flight = False
        dispatch.due_at = timezone.now() + timedelta(seconds=2 ** (dispatch.attempt - 1))
        dispatch.maybe_ran |= isinstance(result, Unclear)
        dispatch.save()
        return
    dispatch.delete()
    if not isinstance(result, CallError):
        claims.finish(review, Execution.SUCCEEDED, result, actor=SYSTEM)
    elif isinstance(result, Unclear) or dispatch.maybe_ran:
        claims.finish(review, Execution.UNKNOWN, {"error": str(result)}, actor=SYSTEM)
        announce_unknown(review)
    else:
        claims.finish(review, Execution.FAILED, {"error": str(result)}, actor=SYSTEM)


line = Calls("secondkey.calls")
subjects.register("", AgentsCall())


@stops.on_lift
def _wake_parked_calls() -> None:
    Dispatch.objects.filter(parked=True).update(due_at=timezone.now())
    line.job.hint()
