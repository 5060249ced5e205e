"""The dashboard and the audit list with 1,000,000 reviews in the last 90 days, on PostgreSQL."""

import argparse
import time
from statistics import median

from audit.models import Event
from benchmarks import harness
from benchmarks.support.cloning import clone, execute, uuid
from reviews.models import Review
from tests.support.waiting import until

DASHBOARD, AUDIT = "/admin/insights/dashboard/?days=90", "/admin/audit/event/"


def fill(site, count):
    """With 40 tools, 20 agents, 10 rules, and waits of up to a day. Returns the id of one review."""
    site.serve()
    agent = site["support-bot"]
    done = site["rita"].approve(agent.propose()).expect(200)
    agent.claim(done, "c").expect(200)
    agent.report(done, "c").expect(200)
    site.kill("web")
    created = f"created_at - interval '89 days' * ({count} - n) / {count}"
    variety = {"tool": "tool || n % 40", "agent_name": "agent_name || n / 7 % 20", "rule": "rule || n % 10"}
    decided = f"{created} + interval '1 s' * (n::bigint * 7919 % 86400)"
    id = uuid("past")
    clone(
        site, Review, f"id = '{done['id']}'", count, id=id, created_at=created, decided_at=decided, **variety
    )
    events = f"subject_id = '{done['id']}'"
    clone(site, Event, events, count, subject_id=f"{id}::text", created_at=created, sealed="true")
    execute(site, "VACUUM ANALYZE")
    return done["id"]


def main(count):
    with harness.site(True) as site:
        site.own_redis()
        review_id = fill(site.populate(), count)
        browser, started = harness.browser(site.start(), "ada"), time.perf_counter()
        until(lambda: time.sleep(1) or "still counting" not in browser.get(DASHBOARD).text, seconds=600)
        print(f"The worker's first count: {time.perf_counter() - started:.0f} s")
        assert f"<strong>{count + 1}</strong> settled" in browser.get(DASHBOARD).text.replace(",", "")

        def seconds(url):
            started = time.perf_counter()
            browser.get(url).raise_for_status()
            return time.perf_counter() - started

        for name, url in {
            "The dashboard, for 90 days": DASHBOARD,
            "The audit list": AUDIT,
            "With a filter that matches nothing": f"{AUDIT}?subject_type=grant",
            "A search for a review's id": f"{AUDIT}?q={review_id}",
            "A search for the start of one": f"{AUDIT}?q={review_id[:8]}",
            "A search for a word that is nowhere": f"{AUDIT}?q=nowhere",
        }.items():
            print(f"{name:40} {median(seconds(url) for _ in range(3)):.2f} s", flush=True)
        started = time.perf_counter()
        site.run("erase", "--matching", "nowhere", "--dry-run")
        print(f"An erasure's search: {time.perf_counter() - started:.0f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--past", type=int, default=1_000_000)
    main(parser.parse_args().past)
