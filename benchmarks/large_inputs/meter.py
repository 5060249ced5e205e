"""What one request costs a real server, and whether its stop switch answers meanwhile."""

import resource
import threading
import time
from contextlib import contextmanager, suppress
from typing import NamedTuple

import psutil

MEMORY_CAP = 1536 * 2**20


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # Over what the server held just before.
    over_idle: float  # With what earlier requests left behind.


class Meter:
    """Counts the server's schema checkers too."""

    def __init__(self, site):
        self.site, self.costs, self.slowest_stop, self.failed_stops = site, {}, 0.0, 0
        self.server = psutil.Process(site.processes["web"].pid)
        resource.prlimit(self.server.pid, resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
        self.idle = self._memory()

    @contextmanager
    def __call__(self, name):
        done, memory, before = threading.Event(), [self._memory()], self._cpu()

        def sample():
            memory.append(self._memory())

        watchers = [_repeat(sample, 0.02, done), _repeat(self._stop_another_agent, 0.5, done)]
        try:
            yield
        finally:
            done.set()
            for watcher in watchers:
                watcher.join()
        sample()
        self.costs[name] = Cost(
            self._cpu() - before, *((max(memory) - base) / 1e6 for base in (memory[0], self.idle))
        )

    def _stop_another_agent(self):
        for path in ("stops", "stops/lift"):
            started = time.perf_counter()
            self.failed_stops += self.site["ada"].post(path, agent="bystander").status_code >= 300
            self.slowest_stop = max(self.slowest_stop, time.perf_counter() - started)

    def _cpu(self):
        return self._total(lambda process: sum(process.cpu_times()[:4]))

    def _memory(self):
        # A child that has not yet left its parent's memory behind would count that again.
        return self._total(lambda p: p.memory_info().rss if p is self.server or "-P" in p.cmdline() else 0)

    def _total(self, measure):
        total = 0
        for process in [self.server, *self.server.children()]:
            with suppress(psutil.Error):
                total += measure(process)
        return total


def _repeat(work, seconds, done):
    def loop():
        while not done.wait(seconds):
            work()

    (thread := threading.Thread(target=loop)).start()
    return thread
