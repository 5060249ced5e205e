"""Background work. The database says what is due; a Celery task is only a hint to look now."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor
from typing import NamedTuple

from celery import shared_task
from django.db import close_old_connections, connection, transaction

logger = logging.getLogger(__name__)

registry: dict[str, "Job"] = {}
_thread = threading.local()
_kept_connections = threading.Semaphore(2)


class Job:
    """Works through one kind of due row, on a bounded number of a worker's threads.

    `work` handles one piece and says whether it found any. Each job has threads of its own, so a
    slow one cannot starve the others.
    """

    def __init__(self, name: str, work: Callable[[], bool], *, threads: int) -> None:
        self.work = work
        self.threads = threads
        self._lock = threading.Lock()
        self._busy = 0
        self._missed = False
        self._timer: threading.Timer | None = None
        self.task = shared_task(name=name)(_as_function(self.drain))
        registry[name] = self

    def hint(self) -> None:
        """Ask a worker to look, once the current transaction has committed."""
        # A thread that is draining this job will look again anyway, without the trip to the broker.
        if getattr(_thread, "job", None) is not self:
            transaction.on_commit(self.wake_another)

    def wake_another(self) -> None:
        _publisher.add(self)

    def wake_after(self, seconds: float) -> None:
        """For work that is due, but locked just now."""
        with self._lock:
            if not (self._timer and self._timer.is_alive()):
                self._timer = threading.Timer(seconds, self.wake_another)
                self._timer.daemon = True
                self._timer.start()

    def drain(self) -> None:
        with self._lock:
            if self._busy == self.threads:
                self._missed = True
                return
            self._busy += 1
        try:
            _thread.job = self
            while not stopping.is_set() and self.work():
                pass
        finally:
            _thread.job = None
            with self._lock:
                self._busy -= 1
                missed, self._missed = self._missed, False
            close_spare_connection()
        if missed:
            self.wake_another()


# Set at shutdown: jobs finish the piece in hand and take no other.
stopping = threading.Event()


def release_connection() -> None:
    """Hand the database connection back before a slow call, so that the pool stays small."""
    if "pool" in connection.settings_dict["OPTIONS"] and not connection.in_atomic_block:
        connection.close()


def close_spare_connection() -> None:
    """SQLite has no pool, and each of a worker's many threads would keep a connection. Two may."""
    if connection.vendor == "sqlite" and not connection.in_atomic_block:
        _thread.keeps = getattr(_thread, "keeps", False) or _kept_connections.acquire(blocking=False)
        if not _thread.keeps:
            connection.close()


def _as_function(method: Callable[[], None]) -> Callable[[], None]:
    # Celery inspects a task's signature by generating code, which a bound method confuses.
    def run() -> None:
        method()

    return run


class _Publisher:
    """Talks to the broker on a thread of its own, so that an outage never stalls a request."""

    def __init__(self) -> None:
        self._wanted: set[Job] = set()
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None

    def add(self, job: Job) -> None:
        if _local.takes_hints:
            run_locally(job.drain)
            return
        with self._changed:
            self._wanted.add(job)
            self._changed.notify()
            if self._thread is None:
                self._thread = threading.Thread(target=self._publish, name="hints", daemon=True)
                self._thread.start()

    def _publish(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._wanted)
                job = self._wanted.pop()
            try:
                job.task.apply_async(retry=False)
            except Exception as error:
                logger.warning("The broker took no %s task; the sweep will: %s", job.task.name, error)
                time.sleep(1)


_publisher = _Publisher()


class _LocalWorker(NamedTuple):
    threads: Executor | None = None
    takes_hints: bool = False


_local = _LocalWorker()


def set_local_worker(threads: Executor | None, *, takes_hints: bool = False) -> None:
    """Name the thread pool of this process's Celery worker. With `takes_hints`, hints skip the broker."""
    global _local
    _local = _LocalWorker(threads, takes_hints)


def has_local_worker() -> bool:
    return _local.threads is not None and not stopping.is_set()


def run_locally(work: Callable[[], object]) -> bool:
    """On a thread of this process's worker. False if there is none, or it has shut down."""
    try:
        return bool(_local.threads and _local.threads.submit(_run, work))
    except RuntimeError:
        return False


def _run(work: Callable[[], object]) -> None:
    try:
        work()
    except Exception:
        logger.exception("Background work failed.")
    finally:
        close_spare_connection()
        close_old_connections()
