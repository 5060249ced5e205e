"""Making a call under a lease: a deadline on a row, which a living worker keeps pushing back."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from datetime import datetime, timedelta
from typing import Any, TypeVar

from django.db import DatabaseError, InterfaceError, OperationalError, connections
from django.db.models import QuerySet
from django.utils import timezone

from core import jobs
from core.outbound import Busy, CallError, NeverLeft, Unclear

logger = logging.getLogger(__name__)

LEASE = timedelta(seconds=10)
HEARTBEAT_SECONDS = 2
GRACE_SECONDS = 0.2
LOOK_AGAIN = timedelta(seconds=3)  # At a call that the stop switch or its run holds back.
WORKER_STOPPED = "The worker stopped while the call was in flight."

T = TypeVar("T")


def expiry() -> datetime:
    return timezone.now() + LEASE


def take(lease: Callable[[], T | None], waiting: QuerySet[Any]) -> T | None:
    """Left due, one bad row would stand at the head of the queue for ever, so it is put off."""
    try:
        return lease()
    except (InterfaceError, OperationalError):
        raise
    except Exception:
        logger.exception("Could not start a call.")
        waiting.update(due_at=timezone.now() + timedelta(minutes=1))
        return None


def renew(held: QuerySet[Any]) -> None:
    held.update(due_at=expiry())


def is_safe_to_repeat(result: Any, *, idempotent: bool) -> bool:
    return isinstance(result, NeverLeft) or (isinstance(result, Unclear | Busy) and idempotent)


def hold(call: Callable[[], Any], *, timeout: float, renew: Callable[[], object]) -> Any | CallError:
    """The call's result or its error. Python cannot stop a thread, so one that overruns is left behind."""
    outcome: Future[Any] = Future()
    jobs.release_connection()
    threading.Thread(target=_make, args=(call, outcome), name="call", daemon=True).start()
    deadline = time.monotonic() + timeout + GRACE_SECONDS
    while not wait([outcome], max(min(HEARTBEAT_SECONDS, deadline - time.monotonic()), 0)).done:
        if time.monotonic() >= deadline:
            return Unclear(f"There was no answer within the time limit of {timeout:g} s.")
        try:
            renew()
        except (DatabaseError, InterfaceError) as error:
            logger.warning("Could not renew a lease: %s", error)
        jobs.release_connection()
    return outcome.result()


def record(write: Callable[[], object]) -> None:
    """Try for as long as a lease lasts, since a result that is lost must be settled by a person."""
    deadline = time.monotonic() + LEASE.total_seconds()
    while True:
        try:
            write()
            return
        except (DatabaseError, InterfaceError):
            if time.monotonic() > deadline:
                raise
            jobs.release_connection()
            time.sleep(0.5)


def _make(call: Callable[[], Any], outcome: Future[Any]) -> None:
    try:
        outcome.set_result(call())
    except CallError as error:
        outcome.set_result(error)
    except Exception as error:
        logger.exception("A call failed in a way that no runner expects.")
        outcome.set_result(Unclear(f"{type(error).__name__}: {error}"))
    finally:
        connections.close_all()
