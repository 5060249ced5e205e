"""Where a cycle's CPU goes, part by part, in a real server and in PostgreSQL on this machine."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import psutil

from benchmarks import cycle, harness
from benchmarks.support.driving import DRIVERS

COUNT = 400


def cpu(processes):
    """By process, since one of PostgreSQL's can end meanwhile."""
    times = {}
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            times[process.pid] = sum(process.cpu_times()[:2])
    return times


def measure(label, server, work, items, *, shown=True):
    """Does `work` for each item, and prints the CPU that one took."""
    groups = [[server], [each for each in psutil.process_iter(["name"]) if each.info["name"] == "postgres"]]
    before = [*map(cpu, groups), {0: time.process_time()}]
    with ThreadPoolExecutor(DRIVERS) as pool:
        results = list(pool.map(work, items))
    after = [*map(cpu, groups), {0: time.process_time()}]
    if shown:
        used = (sum(b[pid] - a[pid] for pid in b) for a, b in zip(before, after, strict=True))
        print(f"{label:46}", *(f"{1000 * seconds / len(results):10.1f}" for seconds in used))
    return results


def parts(ours, server, count, **options):
    def start(_):
        return ours.agent("workflows/flow/runs?wait=60", {})["reviews"][0]

    def finish(review):
        assert ours.approve(review, "?wait=60")["run_state"] == "completed"

    reviews = measure("Start, a step, and a wait for the pause", server, start, range(count), **options)
    measure("Decide, a step, and a wait for the end", server, finish, reviews, **options)


def main():
    with ExitStack() as stack:
        site = stack.enter_context(harness.site(True, BROKER_URL=""))
        ours = cycle.Secondkey(site.populate(**cycle.CONFIGURATION).start())
        bare, bare_process = cycle.minimal(stack)
        server, floor = psutil.Process(site.processes["web"].pid), psutil.Process(bare_process.pid)
        print(f"{'CPU in ms':46}", *(f"{name:>10}" for name in ["Server", "PostgreSQL", "Client"]))
        for count, shown in [(COUNT // 8, False), (COUNT, True)]:  # The first round only warms up.
            parts(ours, server, count, shown=shown)
            calls = range(3 * count)
            measure("An allowed call", server, lambda _: ours.allowed_call(), calls, shown=shown)
            measure("The minimal DRF view", floor, lambda _: ours.allowed_call(bare), calls, shown=shown)


if __name__ == "__main__":
    main()
