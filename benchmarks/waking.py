"""From a decision to its woken agent, when both use one web process and when each has its own.

In `benchmarks.cycle`, the system chooses the process for each connection.
"""

from contextlib import ExitStack
from statistics import median

from benchmarks import cycle, harness
from benchmarks.support import driving
from tests.support.waiting import free_port

ROUNDS = 10


def main():
    with ExitStack() as stack:
        site = stack.enter_context(harness.site(True, BROKER_URL="")).populate(**cycle.CONFIGURATION).start()
        site.serve(name="second", port=(port := free_port()))
        together, apart = cycle.Secondkey(site), cycle.Secondkey(site)
        apart.person = harness.Light(port, site.keys["rita"])
        dbos = cycle.peer("DBOS", stack)
        rounds = [
            (driving.latency(together.wake), driving.latency(apart.wake), dbos(0.2)["latency"])
            for _ in range(1 + ROUNDS)
        ][1:]  # The first round only warms up.

    one, two, peer = map(median, zip(*rounds, strict=True))
    print(f"DBOS, to its next step: {peer:.1f} ms")
    print(f"One process: {one:.1f} ms, {one / peer:.2f}x DBOS")
    print(f"Two processes: {two:.1f} ms, {two / peer:.2f}x DBOS")


if __name__ == "__main__":
    main()
