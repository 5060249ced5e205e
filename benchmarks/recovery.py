"""How long a run takes to go on after its worker is killed inside a step, on PostgreSQL and Redis."""

import time
from statistics import median

from benchmarks import harness
from tests.support.endpoint import Endpoint
from tests.support.waiting import until

ROUNDS = 5
ENDS = {"again": "completed", "once": "blocked"}


def flow(name):
    step = {"id": "call", "type": "agent", "agent_id": "slow", "idempotent": name == "again"}
    return {"name": name, "definition": {"steps": [step]}}


def seconds_to_recover(site, tool, name):
    agent, calls = site["support-bot"], len(tool.received)
    tool.answers["slow"] = tool.stall
    run = agent.start(name)
    until(lambda: len(tool.received) > calls)
    site.kill("worker")  # At once, which leaves the most of its lease.
    killed, tool.answers["slow"] = time.perf_counter(), {}
    site.spawn("worker", site.command, "worker")
    assert agent.run(run, "?wait=60")["state"] == ENDS[name]
    return time.perf_counter() - killed


def main():
    with Endpoint() as tool, harness.site(True) as site:
        site.populate(
            agents=[{"name": "slow", "runs": tool.runs("slow")}], workflows=[*map(flow, ENDS)]
        ).start()
        for name, state in ENDS.items():
            times = [seconds_to_recover(site, tool, name) for _ in range(ROUNDS)]
            print(f"Until {state}: median {median(times):.1f} s, longest {max(times):.1f} s")


if __name__ == "__main__":
    main()
