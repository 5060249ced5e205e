"""The inbox, a review's page and the sweep, with a short and a long history, on PostgreSQL."""

import argparse
import time
from contextlib import ExitStack
from statistics import median

from audit.models import Event
from benchmarks import harness
from benchmarks.support.cloning import clone, execute, uuid
from reviews.models import Review, Seat, Vote

PENDING = 5000
ROUNDS = 5
SWEEP = """
import timeit
from core import jobs, sweep
jobs.Job.hint = lambda job: None
print(min(timeit.repeat(sweep.run, number=10, repeat=3)) / 10)
"""


def copy(site, review, count, label, **changes):
    id, own = uuid(label), f"review_id = '{review['id']}'"
    changes |= dict.fromkeys(["identity", "fingerprint"], f"md5('{label} call' || n)")
    clone(site, Review, f"id = '{review['id']}'", count, id=id, **changes)
    clone(site, Seat, own, count, review_id=id)
    clone(site, Vote, own, count, review_id=id)
    created = f"subject_id = '{review['id']}' AND type = 'review.created'"
    clone(site, Event, created, count, subject_id=f"{id}::text", sealed="true")


def prepare(site, past):
    """Returns a function for each measure, which gives its seconds."""
    site.populate().serve()
    agent = site["support-bot"]
    done = site["rita"].approve(agent.propose(arguments={"amount": 1})).expect(200)
    agent.claim(done, "c").expect(200)
    agent.report(done, "c").expect(200)
    pending = agent.propose()
    copy(site, done, past, "past", created_at=f"created_at - interval '30 s' * ({past} - n)")
    copy(site, pending, PENDING - 1, "pending", expires_at="expires_at + interval '1 s' * (n - 2500)")
    execute(site, "VACUUM ANALYZE")

    browser = harness.browser(site, "rita")

    def page(url):
        def once():
            started = time.perf_counter()
            assert "refund" in browser.get(url).raise_for_status().text
            return time.perf_counter() - started

        return median(once() for _ in range(5))

    return {
        "Inbox": lambda: page("/admin/"),
        "Review page": lambda: page(pending["url"]),
        "Sweep": lambda: float(site.run("shell", "-c", SWEEP).stdout.split()[-1]),
    }


def main(sizes):
    with ExitStack() as stack:
        sites = [prepare(stack.enter_context(harness.site(True)), past) for past in sizes]
        for name in sites[0]:
            rounds = [[measures[name]() for measures in sites] for _ in range(ROUNDS)]
            short, long = (1000 * median(times) for times in zip(*rounds, strict=True))
            print(f"{name:12} {short:6.1f} ms and {long:6.1f} ms   {long / short:.2f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--past", type=int, default=1_000_000, help="To set beside 10,000.")
    main([10_000, parser.parse_args().past])
