"""After a restore. The world went on when the backup did not: what was about to run may have run since."""

from datetime import datetime

from django.utils import timezone

from audit.actors import COMMAND_LINE
from core.db.transactions import atomic
from reviews import rows as review_rows
from reviews.models import Dispatch, Execution, Kind, Review, State, Stop
from reviews.services import claims, deadlines, stops
from workflows.engine import endings, locks, progress
from workflows.models import Step
from workflows.states import StepState


@atomic()
def distrust_open_work(taken_at: datetime) -> int:
    """Stops everything, and marks each call that was due or under way as unknown. Returns how many."""
    why = f"Restored from a backup of {taken_at:%d %b %Y, %H:%M} UTC."
    Stop.objects.filter(agent=None).delete()  # It said that the restore is unfinished.
    stops.stop(None, actor=COMMAND_LINE, reason=why)
    for review_id in list(Review.objects.filter(state=State.PENDING).values_list("pk", flat=True)):
        deadlines.postpone(review_id, timezone.now() - taken_at, actor=COMMAND_LINE, reason=why)
    error = f"{why} This may have run since."
    return _distrust_steps(error) + _distrust_calls(error)


def _distrust_steps(error: str) -> int:
    count, under_way = 0, Step.objects.filter(state__in=[StepState.QUEUED, StepState.RUNNING])
    for address in list(under_way.values_list("pk", "run_id", "run__root_id")):
        with locks.locked_step(*address) as step:
            if step.spec["type"] != "workflow":
                if step.review and step.review.execution == Execution.UNCLAIMED:
                    claims.take(step.review, None, actor=COMMAND_LINE)
                endings.mark_unknown(step, error)
                progress.carry_on(step.run)
                count += 1
    return count


def _distrust_calls(error: str) -> int:
    approved = Review.objects.filter(
        kind=Kind.ACTION, state=State.APPROVED, execution__in=[Execution.UNCLAIMED, Execution.CLAIMED]
    )
    review_ids = list(approved.values_list("pk", flat=True))
    for review_id in review_ids:
        # Not `locked`: the claim window would call it void, which says that it never ran.
        review = review_rows.for_update.one(review_id)
        Dispatch.objects.filter(review=review).delete()
        end = claims.take_and_finish if review.execution == Execution.UNCLAIMED else claims.finish
        end(review, Execution.UNKNOWN, {"error": error}, actor=COMMAND_LINE)
    return len(review_ids)
