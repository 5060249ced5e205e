"""Running Celery's worker and beat, in their own processes or inside the server's."""

import logging
import threading
from contextlib import suppress
from typing import Any

from celery import beat, signals
from django.db import close_old_connections

from config.celery import app
from core import jobs

logger = logging.getLogger(__name__)


def worker_options() -> dict[str, Any]:
    # One thread more than all jobs can hold, so that a hint is never stuck behind a slow call.
    threads = sum(job.threads for job in jobs.registry.values()) + 1
    quiet = {"without_heartbeat": True, "without_gossip": True, "without_mingle": True}
    return {"pool_cls": "threads", "concurrency": threads, **quiet}


@signals.worker_shutting_down.connect
def _take_no_more_work(**_: Any) -> None:
    jobs.stopping.set()
    if any(job.is_busy for job in jobs.registry.values() if job.threads > 1):
        logger.warning("Stopping once the calls that are under way have ended.")


@signals.setup_logging.connect
def _keep_djangos_logging(**_: Any) -> None:
    """Celery leaves logging alone once this signal has a receiver."""


class Embedded:
    """A worker and a beat on threads of this process, joined by an in-memory broker."""

    def __init__(self) -> None:
        self.worker = app.WorkController(hostname="embedded@secondkey", **worker_options())
        self.beat = beat.Service(app, scheduler_cls=app.conf.beat_scheduler)
        threading.Thread(target=self.worker.start, name="worker", daemon=True).start()
        threading.Thread(target=self.beat.start, name="beat", daemon=True).start()
        jobs.take_hints(self._start)

    def stop(self) -> None:
        jobs.take_hints(None)
        _take_no_more_work()
        self.beat.stop()
        self.worker.stop()

    def _start(self, job: jobs.Job) -> None:
        pool: Any = self.worker.pool
        with suppress(RuntimeError):  # It is shutting down.
            pool.executor.submit(_drain, job)


def _drain(job: jobs.Job) -> None:
    try:
        job.drain()
    except Exception:
        logger.exception("The job %s failed.", job.task.name)
    finally:
        close_old_connections()
