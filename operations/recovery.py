"""Recovery after a restore. A call that was open in the backup may have run since it was taken."""

from datetime import datetime

from django.utils import timezone

from audit.actors import COMMAND_LINE
from calls import attempts
from calls.models import Call, CallState
from core.db.transactions import atomic
from reviews import rows
from reviews.models import Execution, Review, State, Stop
from reviews.services import claims, deadlines, stops
from slack_app import removal as slack
from workflows.engine import endings, items, locks, progress
from workflows.models import STEP_CALL, Step
from workflows.services import schedules
from workflows.states import StepState

NOT_STARTED = "It had not started when the backup was taken. It and later items may have run since."


@atomic()
def mark_open_work_unknown(taken_at: datetime) -> int:
    """Stops everything, and marks each call that was due or under way as unknown. Returns how many."""
    why = f"Restored from a backup of {taken_at:%d %b %Y, %H:%M} UTC."
    Stop.objects.filter(agent=None).delete()  # This stop marked the restore as unfinished.
    stops.stop(None, actor=COMMAND_LINE, reason=why)
    slack.drop_waiting_clicks()
    for review_id in list(Review.objects.filter(state=State.PENDING).values_list("pk", flat=True)):
        deadlines.postpone(review_id, timezone.now() - taken_at, actor=COMMAND_LINE, reason=why)
    error = f"{why} This may have run since."
    open_calls = list(Call.objects.exclude(state=CallState.ENDED).order_by("pk"))
    for call in open_calls:
        attempts.abandon(call, error)
    steps = [int(call.owner_id) for call in open_calls if call.kind == STEP_CALL]
    # These have no call yet, as they wait for an item's place.
    queued = Step.objects.filter(state=StepState.QUEUED, run__finished_at=None).values_list("pk", flat=True)
    steps = list(dict.fromkeys([*steps, *queued]))
    schedules.skip_missed_times()
    _stop_lists()
    for step_id in steps:
        _mark_step_unknown(step_id, error)
    return len(steps) + _mark_approvals_unknown(error)


def _stop_lists() -> None:
    """Items that had not started may have run since, so they start only if a person resumes the run."""
    for step in Step.objects.filter(run__finished_at=None, counts__isnull=False, finished_at=None):
        if first := step.items.filter(state=StepState.PENDING).first():
            items.stop_at(step.adopt(first), NOT_STARTED)


@atomic()
def _mark_step_unknown(step_id: int, error: str) -> None:
    step = locks.lock_step(step_id)
    assert step
    if (review := locks.review_of(step)) and review.execution == Execution.UNCLAIMED:
        claims.record_claim(review, None, actor=COMMAND_LINE)
    endings.mark_unknown(step, error)
    progress.advance_with_parents(step.run)


def _mark_approvals_unknown(error: str) -> int:
    approved = Review.objects.calls_of_agents().filter(
        state=State.APPROVED, execution__in=[Execution.UNCLAIMED, Execution.CLAIMED]
    )
    review_ids = list(approved.values_list("pk", flat=True))
    for review_id in review_ids:
        # Not `locked`, which would void an overdue approval and so claim that it never ran.
        review = rows.for_update.one(review_id)
        end = claims.claim_and_finish if review.execution == Execution.UNCLAIMED else claims.finish
        end(review, Execution.UNKNOWN, {"error": error}, actor=COMMAND_LINE)
    return len(review_ids)
