"""A step as the subject of a review: what a decision does to its run, in the decision's transaction."""

from typing import Any

from accounts.models import User
from audit.actors import SYSTEM, Actor
from core.errors import Invalid
from reviews import guards, subjects
from reviews.models import Execution, Kind, Review, State, VoidReason
from reviews.models.traits import Traits
from reviews.policy.judge import Judge, Verdict
from reviews.services import claims, results
from reviews.summaries import summarise, summary_of_call
from tools import registry, secrets
from tools.destinations import Destination
from workflows import access, files, masking, rows
from workflows.api.serializers import represent
from workflows.engine import endings, gates, locks, needs, progress
from workflows.models import Run, Step
from workflows.states import RunState, StepState
from workflows.steps import acting_type, approval, describe

MAX_EARLIER_SHOWN = 12
WITHHELD = "The call was made, but its result was not released."


class StepSubject(subjects.Subject):
    """What a gated call and an approval step share."""

    def lock(self, subject_id: str) -> Step | None:
        return locks.lock_step(int(subject_id))

    def owner(self, review: Review) -> User | None:
        return _step_of(review).run.workflow.owner

    def handle_ending(self, review: Review, actor: Actor) -> None:
        step = review.locked_subject
        locks.attach(step, review)
        if review.state == State.APPROVED:
            self.handle_approval(step, review, actor)
        else:
            _handle_refusal(step, review, actor)
        progress.advance_with_parents(step.run)

    def handle_approval(self, step: Step, review: Review, actor: Actor) -> None:
        raise NotImplementedError

    def tells_requester(self, review: Review) -> bool:
        """A refusal that ends the run is told as the run's ending, and a void approval is asked for again."""
        if review.state == State.APPROVED:
            return review.execution != Execution.VOID
        run = _step_of(review).run
        while run.parent_step:
            run = run.parent_step.run
        return run.state not in endings.HANDLED_BY

    def progress(self, review: Review, reader: User) -> subjects.Progress:
        run = review.locked_subject.run if review.locked_subject else rows.root_of.one(int(review.subject_id))
        while run.parent_step:
            run = run.parent_step.run
        shown = {"run": represent([run], reader)[0]} if access.may_see_outermost(run, reader) else {}
        return subjects.Progress(run, run.state == RunState.RUNNING, {"run_state": run.state} | shown)

    def describe(self, review: Review, reader: User, *, revealed: bool) -> dict[str, Any]:
        step = _step_of(review)
        run = step.run
        ancestors = run.graph.ancestors(step.name)
        ended = run.steps.filter(name__in=ancestors, index=None, finished_at__lte=review.created_at).order_by(
            "finished_at", "pk"
        )
        latest = list(dict(ended.values_list("name", "pk")).values())
        earlier = ended.filter(pk__in=sorted(latest)[-MAX_EARLIER_SHOWN:])
        shown = list(earlier)
        if not revealed:
            masking.hide_secrets(run, shown, also=review.secrets)
        return {
            "template": "workflows/on_review.html",
            "run": run,
            "step": step,
            "item": next(step.enclosing_items(), None),
            "batch": review.batch,
            "siblings": _siblings_waiting(review, reader),
            "can_open_run": Run.objects.visible_to(reader).filter(pk=run.pk).exists(),
            "earlier": [(each, describe(each.spec)) for each in shown],
            "left_out": max(len(latest) - MAX_EARLIER_SHOWN, 0),
        }


@subjects.register
class GatedCallSubject(StepSubject):
    kind = Kind.STEP
    traits = Traits(is_call=True, needs_a_rule=True)

    def check_edit(self, review: Review, arguments: dict[str, Any]) -> None:
        spec = _step_of(review).spec
        try:
            acting_type(spec).check_input(spec, arguments)
        except Invalid as error:
            raise error.under("arguments") from None

    def guard(self, review: Review) -> guards.Guard:
        return guards.over(_step_of(review).run.cached_version) if review.confined else guards.NONE

    def judge(self, review: Review, judge: Judge) -> Verdict | None:
        return gates.under_policy(_step_of(review), review, judge, is_open=True)

    def destination(self, review: Review) -> Destination:
        return registry.destination_of_step(review.tool, review.arguments)

    def summarise(self, review: Review) -> str:
        title = "" if review.confined else _step_of(review).spec.get("name", "")
        return summary_of_call(review, registry.tool_named(review.tool), title=title)

    def handle_approval(self, step: Step, review: Review, actor: Actor) -> None:
        if review.execution == Execution.UNCLAIMED:
            step.input = review.arguments
            progress.queue(step)
        elif review.execution == Execution.SUCCEEDED:
            _check_settled_result(step, review.result)
            endings.end_step(step, StepState.SUCCEEDED, output=review.result, actor=actor)
        elif review.execution == Execution.FAILED:
            error = f"{actor.name} found that it did not happen."
            endings.end_step(step, StepState.FAILED, error=error, actor=actor)
        elif review.void_reason == VoidReason.NOT_CLAIMED:
            error = "No worker used the approval in time, and it is void."
            endings.end_step(step, StepState.FAILED, error=error)
        else:
            progress.reopen(step)  # It is judged afresh.

    def deliver(self, review: Review, status: str, released: Review | None) -> None:
        locks.attach(step := review.locked_subject, review)
        results.finish(review, status, released)
        if released is None:
            endings.end_step(step, StepState.FAILED, output=results.WITHHELD, error=WITHHELD)
        elif status == Execution.FAILED:
            endings.end_step(step, StepState.FAILED, error=review.result["error"])
        else:
            files.release(released, step.run)
            endings.end_step(step, StepState.SUCCEEDED, output=review.result)
        progress.advance_with_parents(step.run)


@subjects.register
class ApprovalSubject(StepSubject):
    kind = Kind.APPROVAL
    traits = Traits(
        ending_labels={State.APPROVED: "Approved", State.REJECTED: "Rejected", State.CANCELLED: "Cancelled"}
    )

    def summarise(self, review: Review) -> str:
        title = _step_of(review).spec.get("name", review.node_id.replace("_", " ").capitalize())
        return summarise(title, secrets.scrubbed(review.arguments or review.context or {}, review.secrets))

    def handle_approval(self, step: Step, review: Review, actor: Actor) -> None:
        claims.claim_and_finish(review, Execution.SUCCEEDED, result := gates.result_of(review), actor=SYSTEM)
        endings.end_step(step, StepState.SUCCEEDED, output=result)


def _step_of(review: Review) -> Step:
    return review.locked_subject or rows.step_with_run.one(int(review.subject_id))


def _siblings_waiting(review: Review, reader: User) -> int:
    """How many reviews of the same step's items wait for this reader, or 0 if only this one does."""
    if review.batch is None:
        return 0
    waiting = Review.objects.waiting_for(reader).filter(batch=review.batch)
    return waiting.count() if waiting.exclude(pk=review.pk).exists() else 0


def _check_settled_result(step: Step, result: Any) -> None:
    try:
        needs.check(step, result)
    except Invalid as error:
        where = "An administrator or the workflow's owner can do that on the run's page."
        detail = f"Nothing was recorded. {error.faults[0].message} {where}"
        raise Invalid(detail, code=error.code) from None


def _handle_refusal(step: Step, review: Review, actor: Actor) -> None:
    why = f" Reason: {review.reason}" if review.reason else ""
    if review.decision == approval.REQUEST_CHANGES and (first := gates.revision_target(step)):
        step.output = gates.result_of(review)
        endings.close(step, StepState.REJECTED, f"{actor.name} requested changes.{why}", actor)
        progress.revise(step, first, review.reason, actor=actor)
    elif review.decided_by_kind == "rule":
        error = f"Policy denies this call. {review.reason}"
        endings.end_step(step, StepState.REJECTED, output=gates.result_of(review), error=error)
    elif review.state == State.EXPIRED:
        endings.end_step(
            step, StepState.EXPIRED, output=gates.result_of(review), error="Nobody decided in time."
        )
    else:
        error = f"{review.get_state_display()} by {actor.name}.{why}"
        endings.end_step(step, review.state, output=gates.result_of(review), error=error, actor=actor)
