"""After a restore. The world went on when the backup did not: what was about to run may have run since."""

from datetime import datetime, timedelta

from django.db.models import F
from django.utils import timezone

from audit.actors import COMMAND_LINE
from core.db.transactions import atomic
from reviews.models import Dispatch, Execution, Kind, OnTimeout, Review, State, Stop, Vote
from reviews.services import changes, claims, stops
from workflows.engine import endings, locks, progress
from workflows.models import Step
from workflows.states import StepState


@atomic()
def distrust_open_work(taken_at: datetime) -> int:
    """Stops everything, and marks each call that was due or under way as unknown. Returns how many."""
    why = f"Restored from a backup of {taken_at:%d %b %Y, %H:%M} UTC. This may have run since."
    Stop.objects.filter(agent=None).delete()  # It said that the restore is unfinished.
    stops.stop(None, actor=COMMAND_LINE, reason=why.partition(" This")[0])
    _leave_to_people(timezone.now() - taken_at)
    count = 0
    for address in Step.objects.filter(state__in=[StepState.QUEUED, StepState.RUNNING]).values_list(
        "pk", "run_id", "run__root_id"
    ):
        with locks.locked_step(*address) as step:
            if step.spec["type"] != "workflow":
                if step.review and step.review.execution == Execution.UNCLAIMED:
                    claims.take(step.review, None, actor=COMMAND_LINE)
                endings.mark_unknown(step, why)
                progress.carry_on(step.run)
                count += 1
    approved = Review.objects.filter(
        kind=Kind.ACTION, state=State.APPROVED, execution__in=[Execution.UNCLAIMED, Execution.CLAIMED]
    )
    # Or the claim window would call them void, which says that they never ran.
    approved.update(due_at=None)
    for review_id in list(approved.values_list("pk", flat=True)):
        with changes.locked(review_id, seen_by=None) as review:
            Dispatch.objects.filter(review=review).delete()
            if review.execution == Execution.UNCLAIMED:
                claims.take(review, None, actor=COMMAND_LINE)
            claims.finish(review, Execution.UNKNOWN, {"error": why}, actor=COMMAND_LINE)
            count += 1
    return count


def _leave_to_people(lost: timedelta) -> None:
    """No pending review may approve itself, or lapse before anyone has been able to check it."""
    pending = Review.objects.filter(state=State.PENDING)
    pending.filter(on_timeout=OnTimeout.APPROVE).update(on_timeout=OnTimeout.EXPIRE)
    Vote.objects.filter(review__in=pending.filter(release_at__isnull=False), approves=True).delete()
    later = F("expires_at") + lost
    pending.update(expires_at=later, due_at=later, release_at=None)
