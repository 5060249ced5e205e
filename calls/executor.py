"""Getting queued calls to workers. A worker never waits for a lock to start one: it skips to the next."""

import logging
import threading
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from django.conf import settings
from django.db import InterfaceError, OperationalError, transaction
from django.db.models import Count, Min, QuerySet
from django.utils import timezone

from calls import attempts, making, owners
from calls.attempts import Lease
from calls.models import Call, CallState
from calls.sharing import Lane, Slot, Slots
from core import jobs, lookups, sweep
from core.db import locks
from core.db.prepared import Prepared
from core.db.transactions import atomic, before_commit
from core.outbound import NeverLeft, Unclear
from tools import registry

logger = logging.getLogger(__name__)

WORKER_STOPPED = "The worker stopped while the call was in flight."
LOCKED_PAUSE_SECONDS = 0.05

slots = Slots(2 * settings.SECONDKEY_STEP_THREADS)
_dequeuing = threading.Lock()


def queue(call: Call, owner: owners.Owner) -> None:
    """Save a new call, in the transaction that holds its owner's lock."""
    before_commit(partial(_start_or_queue, call, owner))


def wake_parked() -> None:
    # A locked call is being looked at anyway, and waiting for it could deadlock.
    parked = Call.objects.queued().filter(parked=True).select_for_update(skip_locked=True)
    Call.objects.filter(pk__in=parked).update(due_at=timezone.now())
    job.hint()


def run_next() -> bool:
    """Make one due call, and say whether there was any to look at."""
    if not _dequeuing.acquire(blocking=False):
        jobs.release_connection()  # The thread that is dequeuing may be waiting for one.
        _dequeuing.acquire()
    try:
        found = lease_next()
    finally:
        _dequeuing.release()
    if isinstance(found, tuple):
        _make(*found)
    return bool(found)


def lease_next() -> tuple[Lease, Slot] | bool:
    """True means that a call was handled without starting: it was refused, or has to wait."""
    lanes = slots.in_turn([Lane(*row) for row in _lanes(timezone.now())])
    for lane in lanes:
        if slot := slots.reserve(lane.target):
            found = _lease_from(lane)
            if isinstance(found, Lease):
                slots.note_served(lane)
                if len(lanes) > 1 or lane.size > 1:
                    job.wake_another()
                return found, slot
            slots.release(slot)
            if found:
                return True
    return False


def _start_or_queue(call: Call, owner: owners.Owner) -> None:
    """A process with a free worker takes the lease at once, which saves a transaction."""
    if call.state != CallState.QUEUED:
        return  # Its owner was cancelled in the same transaction.
    call.owner_id = str(owner.row.saved_pk())
    is_next = call.target not in slots.waiting and not registry.max_parallel(call.target)
    slot = slots.reserve(call.target) if is_next and jobs.has_local_worker() else None
    if slot is None:
        call.save_later()
        job.hint()
    elif lease := attempts.begin(call, owner):
        transaction.on_commit(partial(_hand_over, lease, slot), robust=True)
    else:
        slots.release(slot)


def _hand_over(lease: Lease, slot: Slot) -> None:
    def make() -> None:
        _make(lease, slot)
        if slots.waiting:
            job.drain()

    slots.occupy(slot)
    if not jobs.run_locally(make):
        slots.release(slot)
        making.report(lease.call, NeverLeft("The worker was shutting down."))


def _make(lease: Lease, slot: Slot) -> None:
    slots.occupy(slot)
    try:
        if started := _after_lookups(lease):
            making.report(started.call, making.call_with_heartbeat(started))
    finally:
        slots.release(slot)


def _after_lookups(lease: Lease | None) -> Lease | None:
    """Make the lookups that the call needs, and return its own lease if it may then start."""
    while lease and lease.lookup:
        jobs.release_connection()
        queued, found = lease.call, {lease.lookup: lease.ready.run()}
        with lookups.knowing(found), atomic():
            owner = owners.kinds[queued.kind].lock(queued.owner_id)
            call = Call.objects.queued().select_for_update().filter(pk=queued.pk).first()
            if call and _is_at_its_limit(call.target):
                call.due_at = timezone.now()
                call.save()
                return None
            lease = attempts.begin(call, owner) if call and owner else None
    return lease


def _lease_from(lane: Lane) -> Lease | bool:
    after = 0
    while True:
        call = None
        try:
            with atomic():
                if _is_at_its_limit(lane.target):
                    return False
                call = _next_in_lane.first(lane.target, lane.caller, timezone.now(), after)
                if call is None:
                    return False
                if owner := owners.kinds[call.kind].lock(call.owner_id, skip_locked=True):
                    return attempts.begin(call, owner) or True
        except (InterfaceError, OperationalError):
            raise
        except Exception:
            if call is None:
                raise
            # Left due, one bad row would stay first in its lane for ever.
            logger.exception("Could not start a call.")
            Call.objects.queued().filter(pk=call.pk).update(due_at=timezone.now() + timedelta(minutes=1))
            return True
        after = call.pk
        job.wake_after(LOCKED_PAUSE_SECONDS)


def _is_at_its_limit(target: str) -> bool:
    limit = registry.max_parallel(target)
    if limit is None:
        return False
    if not locks.try_advisory_lock(f"calls to {target}"):
        job.wake_after(LOCKED_PAUSE_SECONDS)
        return True
    return Call.objects.filter(state=CallState.RUNNING, target=target).count() >= limit


@sweep.register
def _look_for_work() -> None:
    sweep.each(_lapsed(timezone.now()), _recover)
    if _lanes(timezone.now()):
        job.hint()


def _recover(lapsed: Call) -> None:
    with atomic():
        owner = owners.kinds[lapsed.kind].lock(lapsed.owner_id, skip_locked=True)
        # Read again under the lock, since its worker may have renewed the lease meanwhile.
        if owner and (call := _running(timezone.now()).filter(pk=lapsed.pk).first()):
            attempts.end(call, owner, Unclear(WORKER_STOPPED))


def _running(lapsed_by: datetime) -> QuerySet[Call]:
    return Call.objects.filter(state=CallState.RUNNING, due_at__lte=lapsed_by)


@Prepared
def _lapsed(now: datetime) -> QuerySet[Call]:
    return _running(now)


@Prepared
def _lanes(now: datetime) -> QuerySet[Call, Any]:
    due = Call.objects.queued().filter(due_at__lte=now)
    return due.values_list("target", "caller").annotate(Count("pk"), Min("due_at"))


@Prepared
def _next_in_lane(target: str, caller: str, now: datetime, after: int) -> QuerySet[Call]:
    due = Call.objects.queued().filter(target=target, caller=caller, due_at__lte=now, pk__gt=after)
    return due.select_for_update(skip_locked=True).order_by("pk")[:1]


job = jobs.Job("secondkey.calls", run_next, threads=slots.size)
