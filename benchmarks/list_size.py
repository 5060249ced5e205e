"""What an item costs in a list of 50 and of 5,000, and how other runs fare: python -m benchmarks.list_size"""

import threading
import time
from datetime import datetime
from statistics import median, quantiles

import psutil

from benchmarks import harness
from tests.support.endpoint import Endpoint

SMALL, LARGE = 50, 5000
ROUNDS = 5  # Of the small list.
DECISIONS = 50
COSTS = ["a call", "a call, in the server's CPU", "opening a review", "approving"]
CALL = {"id": "call", "type": "agent", "agent_id": "echo"}
EACH = CALL | {
    "for_each": "{{workflow.input.invoices}}",
    "input": {"invoice": "{{item}}", "currency": "{{workflow.input.currency}}"},
}
WORKFLOWS = {
    "one": [CALL],
    "calls": [EACH],
    "reviews": [EACH | {"requires_approval": True, "notification_channel": "none"}],
}


def start(agent, name, size):
    invoices = [{"number": n, "supplier": f"Supplier {n}", "amount": n + 0.5} for n in range(size)]
    return agent.start(name, {"invoices": invoices, "currency": "EUR"})


def settled(agent, run):
    while run["state"] == "running":
        run = agent.run(run, "?wait=60")
    assert run["state"] in ("completed", "waiting"), run["error"]
    return run


def milliseconds(run):
    took = datetime.fromisoformat(run["updated_at"]) - datetime.fromisoformat(run["created_at"])
    return took.total_seconds() * 1000


def cpu_seconds(site):
    return sum(sum(psutil.Process(process.pid).cpu_times()[:2]) for process in site.processes.values())


def costs(site, size):
    """In milliseconds an item, for each of COSTS."""
    agent, reviewer, cpu_before = site["support-bot"], site["rita"], cpu_seconds(site)
    called = settled(agent, start(agent, "calls", size))
    cpu = (cpu_seconds(site) - cpu_before) * 1000
    assert called["output"]["succeeded"] == size
    asked, decisions = settled(agent, start(agent, "reviews", size)), []
    for review in asked["reviews"][:DECISIONS]:
        began = time.perf_counter()
        reviewer.approve(review).expect(200)
        decisions.append((time.perf_counter() - began) * 1000)
    if agent.on_run(asked, "cancel").status_code == 200:
        while reviewer.read("reviews?state=pending&limit=1")["results"]:
            time.sleep(1)
    return milliseconds(called) / size, cpu / size, milliseconds(asked) / size, median(decisions)


def other_runs(site, name):
    """How long runs of one step take, one after another, while a large list moves."""
    agent, times = site["support-bot"], []
    large = start(agent, name, LARGE)
    waiting = threading.Thread(target=settled, args=(agent, large))
    waiting.start()
    while waiting.is_alive():
        began = time.perf_counter()
        settled(agent, agent.start("one"))
        times.append((time.perf_counter() - began) * 1000)
        time.sleep(0.1)
    agent.on_run(large, "cancel")
    return times


def main():
    with harness.site(harness.options(__doc__).postgres) as site, Endpoint() as endpoint:
        site.populate(
            agents=[{"name": "echo", "runs": endpoint.runs("echo")}],
            workflows=[{"name": name, "definition": {"steps": steps}} for name, steps in WORKFLOWS.items()],
        ).start()
        costs(site, SMALL)
        small = map(median, zip(*(costs(site, SMALL) for _ in range(ROUNDS)), strict=True))
        for name, few, many in zip(COSTS, small, costs(site, LARGE), strict=True):
            print(f"{name}: {few:.1f} ms at {SMALL}, {many:.1f} ms at {LARGE:,}, {many / few:.2f} times")
        for name in ("calls", "reviews"):
            times = other_runs(site, name)
            spread = (
                f"median {median(times):.0f} ms, p95 {quantiles(times, n=20)[-1]:.0f}, most {max(times):.0f}"
            )
            print(f"{len(times)} other runs beside {LARGE:,} {name}: {spread}")


if __name__ == "__main__":
    main()
