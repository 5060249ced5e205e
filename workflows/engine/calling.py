"""A step as the owner of a call: the checks before each attempt, and what its ending does to the run."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Self
from uuid import uuid5

from django.utils import timezone

from audit.actors import SYSTEM
from calls import owners
from calls.models import Call
from calls.owners import Delay, Ready
from core import exactjson
from core.errors import Conflict, Invalid
from reviews import guards
from reviews.models import Execution, State
from reviews.policy.rules import Effect
from reviews.services import claims, impact, rechecks, rejudging, results, stops
from reviews.services.locking import bring_up_to_date
from tools.facts.fetching import Fetched
from tools.runners import base
from workflows import files, rows
from workflows.engine import endings, gates, locks, places, progress
from workflows.models import STEP_CALL, Step
from workflows.states import RESULT_HELD, RunState, StepState
from workflows.steps import acting_type
from workflows.steps.acting import DEFAULT_TIMEOUT, Target, WithFile
from workflows.values import input_of_step, values_of

LONGEST_BACKOFF = 3600


@owners.register
class StepCall(owners.Owner):
    kind = STEP_CALL

    def __init__(self, step: Step) -> None:
        super().__init__(step)
        self.step, self.run, self.type = step, step.run, acting_type(step.spec)

    @classmethod
    def lock(cls, owner_id: str, *, skip_locked: bool = False) -> Self | None:
        step = locks.lock_step(int(owner_id), skip_locked=skip_locked)
        return cls(step) if step else None

    def start(self, call: Call) -> Ready | Delay | None:
        step = self.step
        step.queued_call = call
        if review := locks.review_of(step):
            bring_up_to_date(review)
        if step.queued_call is not call or self._is_refused(call):
            return None
        if obstacle := self._obstacle():
            return self._wait(obstacle.detail, stops.delay_for(obstacle))
        try:
            if not self._facts_allow(call):
                return None
            target = self.type.target(step.spec, input_of_step(step), trusted=self.run.cached_version.trusted)
        except (Invalid, rechecks.FactsUnavailable) as error:
            if isinstance(error, rechecks.FactsUnavailable) and (delay := rechecks.delay_for(call)):
                return self._wait(error.detail, delay)
            (self.mark_unknown if endings.may_have_run(step) else self.fail)(error.detail)
            return None
        is_idempotent = self._is_idempotent(target)
        if call.maybe_ran and not is_idempotent:
            self.mark_unknown(owners.cannot_repeat(owners.NOT_IDEMPOTENT))
            return None
        call.destination = progress.destination_of(step)  # A call with no review follows its tool.
        if step.review and step.review.execution == Execution.UNCLAIMED:
            claims.record_claim(step.review, None, actor=SYSTEM)
        step.error, step.attempt, step.queued_call = "", call.number, None
        endings.set_state(step, StepState.RUNNING)
        self._save()
        request = self._request(call)
        return Ready(partial(target.call, request), request.timeout, is_idempotent, self.run.traceparent)

    def retry(self, call: Call) -> float | None:
        step = self.step
        if call.retries + 1 >= self.type.max_attempts(step.spec) or not self.run.is_open:
            return None
        if step.is_item and places.is_stopped(step.parent):
            return None
        step.error = call.error
        endings.set_state(step, StepState.QUEUED)
        self._save()
        first = float(step.spec.get("retry", {}).get("backoff_seconds", 1))
        return min(first * 2**call.retries, max(first, LONGEST_BACKOFF))

    def failure_must_be_certain(self) -> bool:
        return endings.failure_must_be_certain(self.step)

    def holds_result(self) -> bool:
        review = locks.review_of(self.step)
        return review is not None and results.is_needed(review)

    def hold(self, outcome: dict[str, Any]) -> None:
        assert self.step.review
        if isinstance(result := outcome.get("result"), WithFile):
            described = [result.file.attachment.described()]
            held = results.hold(self.step.review, {"result": result.output}, attachments=described)
            files.keep_held(held, result.file)
        else:
            results.hold(self.step.review, outcome)
        self.step.error = RESULT_HELD
        if endings.is_over_for_good(self.run):
            self.step.due_at = timezone.now()
        self._save()
        if self.step.is_item:
            places.set_place(self.step, None)
        if any(self.step.enclosing_items()):
            progress.advance_with_parents(self.run)

    def succeed(self, result: Any) -> None:
        if isinstance(result, WithFile):
            files.keep_made(self.run, result.file)
            result = result.output
        endings.end_step(self.step, StepState.SUCCEEDED, output=result)
        progress.advance_with_parents(self.run)

    def fail(self, error: str) -> None:
        endings.end_step(self.step, StepState.FAILED, error=error)
        progress.advance_with_parents(self.run)

    def mark_unknown(self, error: str) -> None:
        endings.mark_unknown(self.step, error)
        progress.advance_with_parents(self.run)

    def _save(self) -> None:
        self.step.save_later()
        endings.save(self.run)

    def _wait(self, why: str, delay: Delay) -> Delay:
        if self.step.error != why:
            self.step.error = why
            self._save()
        return delay

    def _facts_allow(self, call: Call) -> bool:
        """Check an approved call's watched facts, or judge a call that was queued to fetch its facts.

        If it may not start, deal with the step.
        """
        step = self.step
        if step.review:
            refusal = rechecks.refusal(step.review)
            return not self._refuse(call, refusal.explanation if refusal else "", refusal)
        if not gates.needs_facts(step):
            return True
        fetched = gates.fetch_facts(step)
        if call.maybe_ran:
            return not self._refuse(call, _objection(step, call, fetched))
        review = gates.open_gate(step, values_of(step), fetched)
        if review is None or review.state == State.APPROVED:
            return True
        step.error = ""
        progress.hold_for(step, review)
        progress.advance_with_parents(self.run)
        return False

    def _request(self, call: Call) -> base.Invocation:
        step = self.step
        key = uuid5(self.run.pk, f"{step} {step.round} {exactjson.digest(step.input)}")
        # A resumed step keeps its key, so the attempts from before the resume count too.
        maybe_ran = call.number > 1 and Call.objects.of(self.kind, [step.pk]).filter(unclear=True).exists()
        timeout = float(step.spec.get("timeout_seconds", DEFAULT_TIMEOUT))
        return base.Invocation(step.input, str(key), timeout, maybe_ran)

    def _is_idempotent(self, target: Target) -> bool:
        """Whether the call may be retried after an unclear outcome.

        A step's `idempotent: true` is not enough in an installed workflow, or on an approved call in a
        workflow that an editor saved. There the tool must be idempotent too.
        """
        step, version = self.step, self.run.cached_version
        is_declared_by_editor = (
            step.review_id and not version.trusted and self.type.calls_something_registered
        )
        target_must_agree = version.is_installed or is_declared_by_editor
        return step.spec.get("idempotent", target.idempotent) and (target.idempotent or not target_must_agree)

    def _obstacle(self) -> Conflict | None:
        run = self.run
        if stop := stops.stopped(run.agent_id, calling=self.step.spec.get("agent_id", "")):
            return stop
        steps = run.current_steps
        has_open_review = any(
            steps[name].waits_for_a_person
            for name, spec in run.graph.specs.items()
            if "for_each" in spec or steps.held[name].state == StepState.WAITING
        )
        return stops.blocks_run(run.proposer, str(run.pk)) if has_open_review else None

    def _is_refused(self, call: Call) -> bool:
        """Check the call against its manifest and the current policy and tool.

        If it is refused, deal with the step.
        """
        step = self.step
        if halt := guards.over(self.run.cached_version).refusal(
            self.type.tool(step.spec), input_of_step(step)
        ):
            endings.end_run(self.run, RunState.CANCELLED, error=halt.detail)
            progress.advance_with_parents(self.run)
            return True
        if step.review is None:
            return not gates.needs_facts(step) and self._refuse(call, _objection(step, call))
        refusal = rejudging.refusal_of_retry(step.review)
        return self._refuse(call, refusal.explanation if refusal else "", refusal)

    def _refuse(self, call: Call, why: str, refusal: rejudging.Refusal | None = None) -> bool:
        """If there is a reason `why` the call may not start, deal with the step and return True."""
        step = self.step
        if not why:
            return False
        if call.maybe_ran and not self.type.only_reads(step.spec):
            self.mark_unknown(owners.cannot_repeat(why))
        elif refusal and step.review:
            rejudging.void(step.review, refusal)
        else:
            progress.reopen(step)  # It is judged afresh.
            progress.advance_with_parents(self.run)
        return True


def _objection(step: Step, call: Call, fetched: Fetched | None = None) -> str:
    """Return why a call that was queued without a review may no longer run, or "" if it may."""
    if call._state.adding and not step.waited_for_a_place:
        return ""  # It was judged in this very transaction.
    try:
        verdict = gates.verdict_on_queued(step, fetched, queued_at=call.queued_at)
    except Invalid:
        return "It no longer fits the tool's schema."
    # A new allow rule gives a call a review, but is no reason to give up one that may have run.
    if verdict and not (verdict.effect == Effect.ALLOW and call.maybe_ran):
        return "Policy now denies it." if verdict.effect == Effect.DENY else "It must now be approved."
    has_moved = progress.destination_of(step) != call.destination
    # A new destination has not seen the idempotency key, so it could repeat the effect.
    return "The tool now has another destination." if has_moved and call.maybe_ran else ""


@impact.register
def _queued_without_a_review() -> Iterator[str]:
    for call in Call.objects.queued().filter(kind=STEP_CALL).iterator(200):
        step = rows.step_with_run.one(int(call.owner_id))
        if step.review_id is None and not gates.needs_facts(step) and _objection(step, call):
            yield impact.JUDGED_AFRESH
