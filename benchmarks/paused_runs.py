"""What web, worker and beat use while idle, with one paused run and with 100,000, on PostgreSQL and Redis."""

import time

import psutil

from benchmarks import harness
from benchmarks.support.cloning import clone, execute, uuid
from reviews.models import Review, Seat
from workflows.models import Run, Step

RUNS = 100_000
SECONDS = 20
FLOW = {"name": "flow", "definition": {"steps": [{"id": "gate", "type": "approval"}]}}


def idle(site, label):
    processes = [psutil.Process(process.pid) for process in site.processes.values()]

    def cpu():
        return sum(sum(process.cpu_times()[:2]) for process in processes)

    time.sleep(10)
    before = cpu()
    time.sleep(SECONDS)
    share = (cpu() - before) / SECONDS
    megabytes = sum(process.memory_info().rss for process in processes) / 1e6
    threads = sum(process.num_threads() for process in processes)
    print(f"{label:>7,} paused: {megabytes:.0f} MB, {threads} threads, {share:.1%} of a core")


def main(site):
    agent = site.populate(workflows=[FLOW]).start()["support-bot"]
    first = agent.start("flow")
    review_id = first["steps"][0]["review_id"]
    idle(site, 1)

    run, review, step = uuid("run"), uuid("review"), "(1000 + n)"
    about = {"subject_id": f"{step}::text", "run_id": f"{run}::text"}
    clone(site, Run, f"id = '{first['id']}'", RUNS - 1, id=run, root_id=run)
    clone(site, Review, f"id = '{review_id}'", RUNS - 1, id=review, **about)
    clone(site, Seat, f"review_id = '{review_id}'", RUNS - 1, review_id=review)
    clone(site, Step, f"run_id = '{first['id']}'", RUNS - 1, id=step, run_id=run, review_id=review)
    execute(site, "VACUUM ANALYZE")
    idle(site, RUNS)

    # The copies are real: one of them goes on when it is approved.
    copy = next(each for each in site["rita"].pending() if each["id"] != review_id)
    site["rita"].approve(copy).expect(200)
    assert agent.run({"id": copy["run_id"]})["state"] == "completed"


if __name__ == "__main__":
    with harness.site(True) as site:
        main(site)
