"""Making a call under a lease: a deadline on a row, which a living worker keeps pushing back."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any, Generic, NamedTuple, TypeVar

from django.conf import settings
from django.db import DatabaseError, InterfaceError, OperationalError, connections
from django.utils import timezone

from core import jobs, sweep
from core.outbound import Busy, CallError, NeverLeft, Unclear

logger = logging.getLogger(__name__)

LEASE = timedelta(seconds=10)
HEARTBEAT_SECONDS = 2
GRACE_SECONDS = 0.2
WORKER_STOPPED = "The worker stopped while the call was in flight."

K = TypeVar("K")


class Lease(NamedTuple):
    call: Callable[[], Any]
    timeout: float
    renew: Callable[[], object]
    report: Callable[[Any], object]  # Takes the call's result or its error.


class Line(Generic[K]):
    """Calls that wait for a worker, each known by a key. No lock or connection is held during one."""

    def __init__(self, name: str) -> None:
        self.job = jobs.Job(name, self.run_next, threads=settings.SECONDKEY_STEP_THREADS)
        self._taking = threading.Lock()
        sweep.register(self._look)

    def waiting(self) -> list[K]:
        """Those that are due, oldest first. The first two will do."""
        raise NotImplementedError

    def lapsed(self) -> list[K]:
        """Those in flight whose lease has run out."""
        raise NotImplementedError

    def lease(self, key: K) -> Lease | None:
        """None if another worker was quicker, or it may not run now. Either way, it is no longer due."""
        raise NotImplementedError

    def put_off(self, key: K, until: datetime) -> None:
        raise NotImplementedError

    def recover(self, key: K, error: Unclear) -> None:
        """End the attempt with this error, if its lease is still lapsed."""
        raise NotImplementedError

    def run_next(self) -> bool:
        with self._turn():
            due = self.waiting()
            lease = self._take(due[0]) if due else None
        if lease:
            if len(due) > 1:
                self.job.wake_another()
            _record(lease, hold(lease))
        return bool(due)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Or all of this worker's threads would reach for the same call."""
        if not self._taking.acquire(blocking=False):
            jobs.release_connection()  # Whoever has the turn may be waiting for one.
            self._taking.acquire()
        try:
            yield
        finally:
            self._taking.release()

    def _take(self, key: K) -> Lease | None:
        """Left due, one bad row would stand at the head of the line for ever, so it is put off."""
        try:
            return self.lease(key)
        except (InterfaceError, OperationalError):
            raise
        except Exception:
            logger.exception("Could not start a call.")
            self.put_off(key, timezone.now() + timedelta(minutes=1))
            return None

    def _look(self) -> None:
        sweep.each(self.lapsed(), lambda key: self.recover(key, Unclear(WORKER_STOPPED)))
        if self.waiting():
            self.job.hint()


def expiry() -> datetime:
    return timezone.now() + LEASE


def is_safe_to_repeat(result: Any, *, idempotent: bool) -> bool:
    return isinstance(result, NeverLeft) or (isinstance(result, Unclear | Busy) and idempotent)


def hold(lease: Lease) -> Any | CallError:
    """The call's result or its error. Python cannot stop a thread, so one that overruns is left behind."""
    outcome: Future[Any] = Future()
    jobs.release_connection()
    threading.Thread(target=_make, args=(lease.call, outcome), name="call", daemon=True).start()
    deadline = time.monotonic() + lease.timeout + GRACE_SECONDS
    while not wait([outcome], max(min(HEARTBEAT_SECONDS, deadline - time.monotonic()), 0)).done:
        if time.monotonic() >= deadline:
            return Unclear(f"There was no answer within the time limit of {lease.timeout:g} s.")
        try:
            lease.renew()
        except (DatabaseError, InterfaceError) as error:
            logger.warning("Could not renew a lease: %s", error)
        jobs.release_connection()
    return outcome.result()


def _record(lease: Lease, result: Any) -> None:
    """Try for as long as a lease lasts, since a result that is lost must be settled by a person."""
    deadline = time.monotonic() + LEASE.total_seconds()
    while True:
        try:
            lease.report(result)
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
