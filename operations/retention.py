"""Removing old payloads and free text. The audit chain holds only their digests, so it stays whole."""

from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.contrib.sessions.models import Session
from django.db.models import CharField, Exists, OuterRef, Q, QuerySet, Value
from django.db.models.functions import Cast, Coalesce
from django.utils import timezone

from attachments import removal
from audit import trail
from audit.actors import SYSTEM, Actor
from audit.models import Event
from calls.models import Call
from core import jobs, payloads, sweep
from core.db.transactions import atomic
from notifications import mailfiles
from notifications.models import Delivery
from observations.models import Observation
from operations.models import Pulse
from reviews.models import EarlierFacts, Edit, Execution, Message, Review, State, Vote
from reviews.models.search import forget_search_text
from reviews.models.traits import kinds_where
from reviews.services.dispatch import ApprovedCall
from slack_app import clicks
from slack_app import removal as slack
from workflows.models import STEP_CALL, Run, Signal, Step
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
        ("reviews", _reviews(cutoff), strip_reviews),
        ("runs", _runs(cutoff), strip_runs),
        ("notices", notices, lambda ids: Delivery.objects.filter(pk__in=ids).delete()[0]),
        ("observations", Observation.objects.filter(created_at__lt=cutoff), delete_observations),
    ]
    for name, rows, strip in kinds:
        for batch in _batches(rows):
            with atomic():
                # Check again under the lock, since a failed run may have been resumed meanwhile.
                still_old = rows.filter(pk__in=batch).select_for_update(no_key=True)
                ids = list(still_old.values_list("pk", flat=True))
                if count := strip(ids):
                    about: dict[str, Any] = {"before": cutoff.isoformat(), name: count}
                    events = _events_about(rows.model, ids)
                    trail.record_removal(
                        "retention.applied", Pulse(name=RETENTION), of=events, actor=actor, **about
                    )
                counts[name] += count
    for mail in mailfiles.saved(before=cutoff):
        mail.unlink(missing_ok=True)
    while not jobs.stopping.is_set() and removal.remove_next():
        pass
    return counts


def ended_reviews() -> QuerySet[Review]:
    ended = Q(execution__in=[Execution.SUCCEEDED, Execution.FAILED, Execution.VOID]) | Q(
        kind__in=kinds_where(lambda kind: kind.is_answered), state=State.APPROVED
    )
    return Review.objects.filter(ended)


def _reviews(cutoff: datetime) -> QuerySet[Review]:
    old = ended_reviews().filter(created_at__lt=cutoff, updated_at__lt=cutoff)
    # An earlier release's purge left the reasons.
    has_reasons = ~Q(reason="") | Exists(Vote.objects.filter(review=OuterRef("pk")).exclude(reason=""))
    return old.filter(Q(purged_at=None) | has_reasons, kind__in=kinds_where(lambda kind: kind.is_purged))


def ended_runs() -> QuerySet[Run]:
    """The outermost runs that have ended, and have no call running or unknown, and no item left to cancel."""
    is_unsettled = Q(state__in=[StepState.RUNNING, StepState.UNKNOWN]) | Q(due_at__isnull=False)
    unsettled = Step.objects.filter(is_unsettled, run__root_id=OuterRef("pk"))
    return Run.objects.filter(~Exists(unsettled), parent_step=None, finished_at__isnull=False)


def _runs(cutoff: datetime) -> QuerySet[Run]:
    return ended_runs().filter(created_at__lt=cutoff, finished_at__lt=cutoff, purged_at=None)


def _events_about(model: type[Any], ids: list[Any]) -> QuerySet[Event]:
    if model is Run:
        ids = list(Run.objects.filter(root_id__in=ids).values_list("pk", flat=True))
    return Event.objects.filter(subject_type=model._meta.model_name, subject_id__in=list(map(str, ids)))


def _batches(rows: QuerySet[Any]) -> Iterator[list[Any]]:
    """Yield ids in batches, oldest first.

    Each query starts from the previous batch, so rows that must stay are not read again.
    """
    rest = rows = rows.order_by("created_at").values_list("pk", "created_at")
    while not jobs.stopping.is_set() and (batch := list(rest[:BATCH])):
        yield [pk for pk, _ in batch]
        rest = rows.filter(created_at__gte=batch[-1][1])


def strip_reviews(ids: list[Any]) -> int:
    removal.release(ids)
    forget_search_text(ids)
    slack.strip(ids)
    _strip(Call.objects.of(ApprovedCall.kind, ids))
    for part in (EarlierFacts, Edit, Message, Vote):
        _strip(part.objects.filter(review__in=ids))
    return _strip(Review.objects.filter(pk__in=ids), purged_at=_first_purge())


def strip_runs(ids: list[Any]) -> int:
    runs = Run.objects.filter(root_id__in=ids)
    removal.release(runs.values("pk"))
    step_ids = Step.objects.filter(run__in=runs).values(owner=Cast("pk", CharField()))
    _strip(Call.objects.filter(kind=STEP_CALL, owner_id__in=step_ids))
    for part in (Step, Signal):
        _strip(part.objects.filter(run__in=runs))
    return _strip(runs, purged_at=_first_purge())


def delete_observations(ids: list[Any]) -> int:
    """They go whole, since nobody decided anything and no event names one."""
    return Observation.objects.filter(pk__in=ids).delete()[0]


def _first_purge() -> Coalesce:
    return Coalesce("purged_at", Value(timezone.now()))


def _strip(rows: QuerySet[Any], **also: Any) -> int:
    return rows.update(**payloads.purged_values(rows.model), **also)


def _is_due() -> bool:
    last = Pulse.last(RETENTION)
    return last is None or timezone.now() - last > EVERY


def _clean_up() -> bool:
    if _is_due():
        Pulse.beat(RETENTION)
        Session.objects.filter(expire_date__lt=timezone.now()).delete()
        clicks.forget_old()
        if settings.SECONDKEY_RETENTION:
            purge(settings.SECONDKEY_RETENTION, actor=SYSTEM)
    return False


job = jobs.Job("secondkey.retention", _clean_up, threads=1)


@sweep.register
def _hint_if_due() -> None:
    if _is_due():
        job.hint()
