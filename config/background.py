"""Running Celery's worker and beat, in their own processes or inside the server's."""

import logging
import threading
from typing import Any

from celery import beat, signals

from calls import executor
from config.celery import app
from core import jobs

logger = logging.getLogger(__name__)


def worker_options() -> dict[str, Any]:
    # More threads than all jobs and calls can hold, so that a hint is never stuck behind a slow call.
    threads = sum(job.threads for job in jobs.registry.values()) + executor.slots.size + 1
    quiet = {"without_heartbeat": True, "without_gossip": True, "without_mingle": True}
    return {"pool_cls": "threads", "concurrency": threads, **quiet}


@signals.worker_shutting_down.connect
def _take_no_more_work(**_: Any) -> None:
    jobs.stopping.set()
    if executor.slots.in_use:
        logger.warning("Stopping once the calls that are under way have ended.")


@signals.setup_logging.connect
def _keep_djangos_logging(**_: Any) -> None:
    """Celery leaves logging alone once this signal has a receiver."""


def run_worker() -> None:
    worker: Any = app.Worker(quiet=True, redirect_stdouts=False, **worker_options())
    jobs.set_local_worker(worker.pool.executor)
    worker.start()


class Embedded:
    """A worker and a beat on threads of this process, joined by an in-memory broker."""

    def __init__(self) -> None:
        self.worker = app.WorkController(hostname="embedded@secondkey", **worker_options())
        self.beat = beat.Service(app, scheduler_cls=app.conf.beat_scheduler)
        threading.Thread(target=self.worker.start, name="worker", daemon=True).start()
        threading.Thread(target=self.beat.start, name="beat", daemon=True).start()
        pool: Any = self.worker.pool
        jobs.set_local_worker(pool.executor, takes_hints=True)

    def stop(self) -> None:
        _take_no_more_work()
        self.beat.stop()
        self.worker.stop()
