"""Making a leased call, and recording how it ended. No lock or connection is held during the call."""

import logging
import threading
import time
from concurrent.futures import Future, wait
from copy import copy
from typing import Any

from django.db import DatabaseError, InterfaceError, connections
from django.utils import timezone

from calls import attempts, owners
from calls.attempts import Lease
from calls.models import Call, CallState
from core import jobs, tracing
from core.db import patience
from core.db.transactions import atomic
from core.outbound import CallError, NeverLeft, Unclear

logger = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 2
GRACE_SECONDS = 0.2
LOCKED_SECONDS = 60  # By then PostgreSQL has ended the transaction of a frozen process.


def call_with_heartbeat(lease: Lease) -> Any | CallError:
    """The call's result or its error. Python cannot stop a thread, so one that overruns is left behind."""
    if lease.call.due_at <= timezone.now():
        return NeverLeft("The worker was held up until its lease had run out.")
    outcome: Future[Any] = Future()
    jobs.release_connection()
    threading.Thread(target=_run, args=(lease, outcome), name="call", daemon=True).start()
    deadline = time.monotonic() + lease.ready.timeout + GRACE_SECONDS
    while not wait([outcome], max(min(HEARTBEAT_SECONDS, deadline - time.monotonic()), 0)).done:
        if time.monotonic() >= deadline:
            return Unclear(f"There was no answer within the time limit of {lease.ready.timeout:g} s.")
        renew(lease.call)
    return outcome.result()


def report(call: Call, result: Any) -> owners.Owner:
    """Keep trying for a while, since a person must settle a result that is lost."""
    started = time.monotonic()
    while True:
        try:
            with atomic():
                owner = owners.kinds[call.kind].lock(call.owner_id)
                assert owner
                attempts.end(copy(call), owner, result)  # A copy, in case this is rolled back.
            return owner
        except (DatabaseError, InterfaceError) as error:
            is_locked = patience.is_lock_timeout(error)
            if time.monotonic() - started > (LOCKED_SECONDS if is_locked else attempts.LEASE.total_seconds()):
                raise
            if is_locked:
                renew(call)
            jobs.release_connection()
            time.sleep(0.5)


def renew(call: Call) -> None:
    try:
        Call.objects.filter(pk=call.pk, state=CallState.RUNNING).update(due_at=attempts.lease_end())
    except (DatabaseError, InterfaceError) as error:
        logger.warning("Could not renew a lease: %s", error)
    jobs.release_connection()


def _run(lease: Lease, outcome: Future[Any]) -> None:
    about = {"secondkey.target": lease.call.target, "secondkey.attempt": lease.call.number}
    try:
        with tracing.span("call", lease.ready.traceparent, kind="CLIENT", attributes=about) as span:
            result = _result_of(lease)
            if span and isinstance(result, CallError):
                tracing.mark_failed(span, type(result).__name__)
        outcome.set_result(result)
    finally:
        connections.close_all()


def _result_of(lease: Lease) -> Any | CallError:
    try:
        return lease.ready.run()
    except CallError as error:
        return error
    except Exception as error:
        logger.exception("A call failed in a way that no runner expects.")
        return Unclear(f"{type(error).__name__}: {error}")
