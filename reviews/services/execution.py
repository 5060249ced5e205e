"""Approved calls to tools that the server runs. The agent never holds their credential."""

from datetime import timedelta
from functools import partial
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from audit.actors import SYSTEM, Actor
from core import jobs, sweep
from core.outbound import CallError, NeverLeft, Refused, Unclear
from reviews import subjects
from reviews.models import Dispatch, Execution, Review, State
from reviews.services import claims, decisions, stops
from reviews.services.changes import announce_unknown, locked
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
            job.hint()


def run_next() -> bool:
    due = list(_due(in_flight=False)[: job.threads])
    for review_id in due:
        if leased := leases.take(
            partial(_lease, review_id), Dispatch.objects.filter(pk=review_id, in_flight=False)
        ):
            if review_id != due[-1]:
                job.wake_another()
            attempt, call = leased
            held = Dispatch.objects.filter(pk=review_id, in_flight=True, attempt=attempt)
            result = leases.hold(call, timeout=TIMEOUT_SECONDS, renew=partial(leases.renew, held))
            leases.record(partial(_report, review_id, held, result))
            break
    return bool(due)


def _due(*, in_flight: bool) -> QuerySet[Dispatch, UUID]:
    due = Dispatch.objects.filter(in_flight=in_flight, due_at__lte=timezone.now())
    return due.order_by("due_at").values_list("pk", flat=True)


def _lease(review_id: UUID) -> tuple[int, Any] | None:
    with locked(review_id, seen_by=None) as review:
        if not _due(in_flight=False).filter(pk=review_id).exists():
            return None
        dispatch = review.dispatch
        if review.execution not in (Execution.UNCLAIMED, Execution.CLAIMED):
            dispatch.delete()  # It was cancelled, or went void.
            return None
        if refusal := subjects.of(review).guard(review).refusal(review.tool, review.arguments):
            _give_up(review, dispatch, refusal.detail)
            return None
        if stops.obstacle(review):
            dispatch.due_at = timezone.now() + leases.LOOK_AGAIN
            dispatch.save()
            return None
        if review.execution == Execution.UNCLAIMED:
            claims.take(review, None, actor=SYSTEM)
        tool = Tool.objects.get(name=review.tool)
        if not tool.runs:
            _conclude(review, dispatch, Refused(f'The tool "{tool}" no longer says how it is called.'))
            return None
        dispatch.in_flight, dispatch.due_at, dispatch.idempotent = (
            True,
            leases.expiry(),
            runners.is_idempotent(tool),
        )
        dispatch.attempt += 1
        dispatch.save()
    return dispatch.attempt, partial(
        runners.run, tool, Call(review.arguments, str(review.pk), TIMEOUT_SECONDS)
    )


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
        dispatch.in_flight, dispatch.due_at = (
            False,
            timezone.now() + timedelta(seconds=2 ** (dispatch.attempt - 1)),
        )
        dispatch.maybe_ran |= isinstance(result, Unclear)
        dispatch.save()
        return
    dispatch.delete()
    if not isinstance(result, CallError):
        claims.finish(review, Execution.SUCCEEDED, result, actor=SYSTEM)
    elif isinstance(result, Unclear) or (dispatch.maybe_ran and isinstance(result, NeverLeft)):
        claims.finish(review, Execution.UNKNOWN, {"error": str(result)}, actor=SYSTEM)
        announce_unknown(review)
    else:
        claims.finish(review, Execution.FAILED, {"error": str(result)}, actor=SYSTEM)


job = jobs.Job("secondkey.calls", run_next, threads=settings.SECONDKEY_STEP_THREADS)


@sweep.register
def _look_for_due_calls() -> None:
    def recover(review_id: UUID) -> None:
        lapsed = Dispatch.objects.filter(pk=review_id, in_flight=True, due_at__lte=timezone.now())
        _report(review_id, lapsed, Unclear(leases.WORKER_STOPPED))

    sweep.each(list(_due(in_flight=True)), recover)
    if _due(in_flight=False).exists():
        job.hint()


subjects.register("", AgentsCall())
