"""Background work for in-process tests. No thread runs it: a test says when."""

from datetime import timedelta

from django.db import connection
from django.db.models import F

from calls import executor
from calls.models import Call
from core import sweep
from notifications import sending
from notifications.models import Delivery
from reviews.models import Review

MOST_PIECES = 5000
AT_ONCE = timedelta(seconds=1)


class Workers:
    """Runs the jobs that the code hints at, and fails if work that was due at once came with no hint."""

    def __init__(self):
        self.hinted, self.handed_over = set(), []

    def submit(self, run, work):
        """Stands in for the thread pool of a worker in this process."""
        self.handed_over.append(work)
        return True

    def run_all(self):
        """What beat and the workers would do, until nothing is due."""
        self.run_hinted()
        for _ in range(MOST_PIECES):
            sweep.run()
            self.commit()
            if not (self.hinted or self.handed_over) or not self.run_hinted():
                return
        raise AssertionError("Background work never ends.")

    def run_hinted(self):
        """Returns how many pieces of work there were."""
        pieces = 0
        self.commit()
        while self.hinted or self.handed_over:
            if self.handed_over:
                self.handed_over.pop(0)()
                pieces += 1
            else:
                # The senders go last, so that a notice is worded once things have settled.
                job = min(self.hinted, key=lambda job: (job in sending.JOBS, job.task.name))
                if job.work():
                    pieces += 1
                else:
                    self.hinted.remove(job)
            assert pieces < MOST_PIECES, "Background work never ends."
            self.commit()
        return pieces

    def check_hints(self):
        """Without a hint, this work would wait up to a second for the sweep."""
        self.commit()
        new_calls = Call.objects.queued().filter(retries=0, due_at__lt=F("queued_at") + AT_ONCE)
        new_notices = Delivery.objects.filter(state="pending", attempts=0, in_digest=False)
        hinted = {job.task.name.removeprefix("secondkey.") for job in self.hinted}
        work = {
            "calls": new_calls.exclude(target__in=executor.slots.waiting),
            "mail": new_notices.filter(channel="email"),
            "hooks": new_notices.exclude(channel="email").exclude(receiver__paused_until__gt=F("created_at")),
            "routing": Review.objects.filter(needs_routing=True),
        }
        for name, rows in work.items():
            assert name in hinted or not rows.exists(), f"Work for the job {name} came with no hint."

    def commit(self):
        """A test runs in one transaction that never commits, so run what waits for the commit."""
        while connection.run_on_commit:
            connection.run_on_commit.pop(0)[1]()


def lease_next():
    """A worker takes the next call, and then does nothing more. None if no call can start."""
    found = executor.lease_next()
    if not isinstance(found, tuple):
        return None
    lease, slot = found
    executor.slots.release(slot)
    return lease
