"""Approved calls to tools that the server runs. The agent never holds their credential."""

from functools import partial
from typing import Any, Self
from uuid import UUID

from audit.actors import SYSTEM
from calls import executor, owners
from calls.models import Call
from calls.owners import Delay, Ready
from reviews import rows, subjects
from reviews.models import Execution, Review
from reviews.services import claims, decisions, rechecks, rejudging, results, stops
from reviews.services.changes import notify_unknown
from reviews.services.locking import bring_up_to_date
from tools import runners
from tools.registry import tool_named
from tools.runners import base

MAX_ATTEMPTS = 4
TIMEOUT_SECONDS = 60


def queue(review: Review) -> None:
    target = str(tool_named(review.tool))  # A look-alike name shares the tool's `max_parallel`.
    about = {"target": target, "caller": review.proposer, "destination": review.destination}
    executor.queue(Call(kind=ApprovedCall.kind, number=1, **about), ApprovedCall(review))


@owners.register
class ApprovedCall(owners.Owner):
    kind = "review"

    def __init__(self, review: Review) -> None:
        super().__init__(review)
        self.review = review

    @classmethod
    def lock(cls, owner_id: str, *, skip_locked: bool = False) -> Self | None:
        review = (rows.for_update_if_free if skip_locked else rows.for_update).first(UUID(owner_id))
        return cls(review) if review else None

    def start(self, call: Call) -> Ready | Delay | None:
        review = self.review
        bring_up_to_date(review)
        if review.execution not in (Execution.UNCLAIMED, Execution.CLAIMED) or self._is_refused(call):
            return None
        if obstacle := stops.obstacle(review):
            return stops.delay_for(obstacle)
        try:
            if changed := self._changed_facts():
                self._refuse(call, changed.explanation, changed)
                return None
        except rechecks.FactsUnavailable as error:
            if not (delay := rechecks.delay_for(call)):
                self._refuse(call, error.detail)
            return delay
        if review.execution == Execution.UNCLAIMED:
            claims.record_claim(review, None, actor=SYSTEM)
        return self._ready(call)

    def _changed_facts(self) -> rejudging.Refusal | None:
        return rechecks.refusal(self.review)

    def _ready(self, call: Call) -> Ready:
        review, tool = self.review, tool_named(self.review.tool)
        assert tool  # Without its `runs`, the approval would be void.
        request = base.Invocation(review.arguments, str(review.pk), TIMEOUT_SECONDS, call.maybe_ran)
        run = partial(runners.run, tool, request)
        return Ready(run, TIMEOUT_SECONDS, runners.is_idempotent(tool), review.traceparent)

    def retry(self, call: Call) -> float | None:
        return 2**call.retries if call.retries + 1 < MAX_ATTEMPTS else None

    def holds_result(self) -> bool:
        return results.is_needed(self.review)

    def hold(self, outcome: dict[str, Any]) -> None:
        results.hold(self.review, outcome)

    def succeed(self, result: Any) -> None:
        claims.finish(self.review, Execution.SUCCEEDED, result, actor=SYSTEM)

    def fail(self, error: str) -> None:
        claims.finish(self.review, Execution.FAILED, {"error": error}, actor=SYSTEM)

    def mark_unknown(self, error: str) -> None:
        claims.finish(self.review, Execution.UNKNOWN, {"error": error}, actor=SYSTEM)
        notify_unknown(self.review)

    def _is_refused(self, call: Call) -> bool:
        refusal = rejudging.refusal_of_retry(self.review)
        if why := refusal.explanation if refusal else self._objection(call):
            self._refuse(call, why, refusal)
        return bool(why)

    def _refuse(self, call: Call, why: str, refusal: rejudging.Refusal | None = None) -> None:
        review = self.review
        if call.maybe_ran:
            self.mark_unknown(owners.cannot_repeat(why))
        elif refusal:
            rejudging.void(review, refusal)
        elif review.execution == Execution.UNCLAIMED:
            decisions.withdraw(review, actor=SYSTEM, reason=why)
        else:
            self.fail(why)

    def _may_repeat(self) -> bool:
        tool = tool_named(self.review.tool)
        return bool(tool and runners.is_idempotent(tool))

    def _objection(self, call: Call) -> str:
        review = self.review
        if call.maybe_ran and not self._may_repeat():
            return owners.NOT_IDEMPOTENT
        if refusal := subjects.of(review).guard(review).refusal(review.tool, review.arguments):
            return refusal.detail
        return "Its agent has been deactivated." if review.agent and not review.agent.is_active else ""
