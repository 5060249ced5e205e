"""The same load for every contestant."""

import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

DRIVERS = 8


def rate(work, seconds):
    def drive(_):
        count = 0
        while time.perf_counter() - started < seconds:
            work()
            count += 1
        return count

    started = time.perf_counter()
    with ThreadPoolExecutor(DRIVERS) as pool:
        return sum(pool.map(drive, range(DRIVERS))) / (time.perf_counter() - started)


def latency(cycle):
    """In milliseconds, of one cycle at a time, each with a pause in which it goes idle."""
    return 1000 * median(cycle(lambda: time.sleep(0.15)) for _ in range(25))


def measure(cycle, seconds):
    return {"rate": rate(lambda: cycle(lambda: None), seconds), "latency": latency(cycle)}
