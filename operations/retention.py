"""Removing old payloads. The audit trail holds only their digests, so it stays whole."""

from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.contrib.sessions.models import Session
from django.db.models import CharField, Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Cast
from django.utils import timezone

from attachments import removal
from audit import trail
from audit.actors import SYSTEM, Actor
from calls.models import Call
from core import jobs, payloads, sweep
from core.db.transactions import atomic
from notifications.models import Delivery
from operations.models import Pulse
from reviews.models import Edit, Execution, Message, Review, State, Vote
from reviews.models.search import forget_search_text
from reviews.models.traits import kinds_where
from reviews.services.dispatch import ApprovedCall
from workflows.models import STEP_CALL, Run, Step
from workflows.states import StepState

RETENTION = "retention"
EVERY = timedelta(hours=1)
BATCH = 200


def purge(older_than: timedelta, *, actor: Actor) -> Counter[str]:
    """Remove the payloads of everything that has ended and is older than this.

    Marketplace history is kept.
    """
    cutoff, counts = timezone.now() - older_than, Counter[str]()
    notices = Delivery.objects.filter(created_at__lt=cutoff).exclude(state=Delivery.State.PENDING)
    kinds: list[tuple[str, QuerySet[Any], Callable[[list[Any]], int]]] = [
        ("reviews", _reviews(cutoff), _strip_reviews),
        ("runs", _runs(cutoff), _strip_runs),
        ("notices", notices, lambda ids: Delivery.objects.filter(pk__in=ids).delete()[0]),
    ]
    for name, rows, strip in kinds:
        for ids in _batches(rows):
            with atomic():
                # Check again under the lock, since a failed run may have been resumed meanwhile.
                still_old = rows.filter(pk__in=ids).select_for_update(no_key=True)
                if count := strip(list(still_old.values_list("pk", flat=True))):
                    about = {"before": cutoff.isoformat(), name: count}
                    trail.record("retention.applied", Pulse(name=RETENTION), actor=actor, **about)
                counts[name] += count
    while not jobs.stopping.is_set() and removal.remove_next():
        pass
    return counts


def _reviews(cutoff: datetime) -> QuerySet[Review]:
    ended = Q(execution__in=[Execution.SUCCEEDED, Execution.FAILED, Execution.VOID]) | Q(
        kind__in=kinds_where(lambda kind: kind.is_answered), state=State.APPROVED
    )
    old = Review.objects.filter(ended, created_at__lt=cutoff, updated_at__lt=cutoff, purged_at=None)
    return old.filter(kind__in=kinds_where(lambda kind: kind.is_purged))


def _runs(cutoff: datetime) -> QuerySet[Run]:
    """The outermost runs that are old enough, and have no call running or unknown."""
    unsettled = Step.objects.filter(
        run__root_id=OuterRef("pk"), state__in=[StepState.RUNNING, StepState.UNKNOWN]
    )
    old = Run.objects.filter(parent_step=None, created_at__lt=cutoff, finished_at__lt=cutoff, purged_at=None)
    return old.filter(~Exists(unsettled))


def _batches(rows: QuerySet[Any]) -> Iterator[list[Any]]:
    """Yield ids in batches, oldest first.

    Each query starts from the previous batch, so rows that must stay are not read again.
    """
    rest = rows = rows.order_by("created_at").values_list("pk", "created_at")
    while not jobs.stopping.is_set() and (batch := list(rest[:BATCH])):
        yield [pk for pk, _ in batch]
        rest = rows.filter(created_at__gte=batch[-1][1])


def _strip_reviews(ids: list[Any]) -> int:
    removal.release(ids)
    forget_search_text(ids)
    _strip(Call.objects.of(ApprovedCall.kind, ids))
    for part in (Edit, Message, Vote):
        _strip(part.objects.filter(review__in=ids))
    Review.objects.filter(pk__in=ids, decided_by_kind="rule").update(reason="")  # It can quote a value.
    return _strip(Review.objects.filter(pk__in=ids), purged_at=timezone.now())


def _strip_runs(ids: list[Any]) -> int:
    runs = Run.objects.filter(root_id__in=ids)
    removal.release(runs.values("pk"))
    step_ids = Step.objects.filter(run__in=runs).values(owner=Cast("pk", CharField()))
    _strip(Call.objects.filter(kind=STEP_CALL, owner_id__in=step_ids))
    _strip(Step.objects.filter(run__in=runs))
    return _strip(runs, purged_at=timezone.now())


def _strip(rows: QuerySet[Any], **also: Any) -> int:
    return rows.update(**payloads.purged_values(rows.model), **also)


def _is_due() -> bool:
    last = Pulse.last(RETENTION)
    return last is None or timezone.now() - last > EVERY


def _clean_up() -> bool:
    if _is_due():
        Pulse.beat(RETENTION)
        Session.objects.filter(expire_date__lt=timezone.now()).delete()
        if settings.SECONDKEY_RETENTION:
            purge(settings.SECONDKEY_RETENTION, actor=SYSTEM)
    return False


job = jobs.Job("secondkey.retention", _clean_up, threads=1)


@sweep.register
def _hint_if_due() -> None:
    if _is_due():
        job.hint()
