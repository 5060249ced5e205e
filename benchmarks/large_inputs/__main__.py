"""Each kind of large input, at 400 KB and at 4 MB, through the API, the pages and the mail. Needs Linux."""

import argparse
import sqlite3
import sys
from contextlib import closing
from functools import partial

from benchmarks import harness
from benchmarks.large_inputs import kinds
from benchmarks.large_inputs.meter import Meter
from core import exactjson
from tests.support.mail import MailServer
from tests.support.waiting import until

SIZES = [400_000, 4_000_000]
MAX_GROWTH, MAX_SECONDS, MAX_MEGABYTES = 15, 5, 300
SHORTEST_MEASURABLE = 0.05
LISTED = 12


class Play:
    def __init__(self, site, mail):
        self.site, self.mail, self.meter = site, mail, Meter(site)
        self.agent, self.reviewer = site["support-bot"], site["rita"]
        self.browser = harness.browser(site, "rita")

    def request(self, name, caller, path, body=None, status=200):
        content = body and exactjson.dumps(body).encode()
        with self.meter(name):
            reply = caller.request("POST" if body else "GET", path, content)
        return reply.expect(status)

    def page(self, name, url, browser=None):
        with self.meter(name):
            (browser or self.browser).get(url).raise_for_status()

    def proposal(self, build, size):
        sent = len(self.mail.messages)
        review = self.request("propose", self.agent, "reviews", build(size), 201)
        with self.meter("mail, index"):
            until(lambda: len(self.mail.messages) >= sent + 2)
            self.wait_for_the_index()
        self.request("list", self.reviewer, "reviews?state=pending")
        self.page("page", review["url"])
        self.page("edit form", f"{review['url']}?edit=fields")
        self.page("bulk page", f"/admin/reviews/review/bulk/?id={review['id']}")
        edit = {"decision": "approve", "payload_hash": review["payload_hash"], "arguments": {"b": 2}}
        with self.meter("edit"):
            self.reviewer.post(f"reviews/{review['id']}/decision", edit)
        with self.meter("index after"):
            self.wait_for_the_index()
        self.page("page after", review["url"])

    def wait_for_the_index(self):
        """Or the worker's time on it would count for whichever request came next."""
        reached = "SELECT event_id FROM audit_link l, reviews_searchprogress p WHERE l.position <= p.position"
        behind = f"SELECT count(*) FROM audit_event WHERE type LIKE 'review.%' AND id NOT IN ({reached})"
        with closing(sqlite3.connect(self.site.folder / "home" / "secondkey.sqlite3")) as database:
            until(lambda: database.execute(behind).fetchone() == (0,))

    def refusal(self, build, size):
        self.request("propose", self.agent, "reviews", build(size), 400)

    def yaml(self, size):
        with self.meter("save"):
            self.site["ada"].post("workflows", b"steps:\n" + b"- 1\n" * (size // 4)).expect(400)

    def many_reviews(self, size):
        sent = len(self.mail.messages)
        reviews = [self.agent.propose("refund", {"n": n, "text": "x" * size}) for n in range(LISTED)]
        until(lambda: len(self.mail.messages) >= sent + 2 * LISTED)
        self.request("list", self.agent, "reviews")
        self.page("inbox", "/admin/")
        self.page("bulk page", "/admin/reviews/review/bulk/?" + "&".join(f"id={r['id']}" for r in reviews))
        votes = [{"id": r["id"], "payload_hash": r["payload_hash"], "decision": "reject"} for r in reviews]
        self.request("batch", self.reviewer, "reviews/decisions", {"decisions": votes})

    def run(self, workflow, size):
        start = {"input": {"x": "x" * size}}
        for _ in range(3):
            run = self.request("start", self.agent, f"workflows/{workflow}/runs?wait=30", start, 201)
        assert run["state"] == ("waiting" if workflow == "show" else "failed"), run["error"]
        self.request("list", self.agent, "runs")
        self.page("page", run["url"], harness.browser(self.site, "ada"))
        for review in run["reviews"]:
            self.page("review's page", review["url"])


PLAYS = {
    **{name: partial(Play.proposal, build=build) for name, build in (kinds.PROPOSALS | kinds.EDITED).items()},
    **{name: partial(Play.refusal, build=build) for name, build in kinds.REFUSED.items()},
    "A long list in YAML": Play.yaml,
    "Many large reviews": Play.many_reviews,
    "A step that repeats a value": partial(Play.run, workflow="repeat"),
    "An output that repeats a value": partial(Play.run, workflow="output"),
    "Runs that wait on a large value": partial(Play.run, workflow="show"),
}


def measure(name, mail, options):
    """On a new server, so that no kind inherits another's memory. Says whether it kept the bounds."""
    with harness.site(False, EMAIL_URL=mail.url) as site:
        site.populate(**kinds.CONFIGURATION).serve()
        play = Play(site, mail)
        rounds = []
        for size in SIZES:
            PLAYS[name](play, size=size)
            rounds.append(dict(play.meter.costs))
    small, large = rounds
    growths = {step: large[step].seconds / max(small[step].seconds, SHORTEST_MEASURABLE) for step in large}
    seconds, megabytes, over_idle = (max(column) for column in zip(*large.values(), strict=True))
    growth, meter = max(growths.values()), play.meter
    holds = (
        growth <= MAX_GROWTH
        and seconds <= MAX_SECONDS
        and megabytes <= MAX_MEGABYTES
        and not meter.failed_stops
    )
    cells = [f"{seconds:.1f} s", f"{growth:.0f}", f"{megabytes:.0f} MB", f"{over_idle:.0f} MB"]
    print("|", " | ".join([name, *cells, f"{meter.slowest_stop:.1f} s"]), "|", flush=True)
    if options.verbose or not holds:
        for step, cost in large.items():
            print(f"    {step:14} {cost.seconds:5.2f} s {growths[step]:5.1f}x {cost.megabytes:5.0f} MB")
        print(f"    The stop switch failed {meter.failed_stops} times.", flush=True)
    return holds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="Play only the kinds whose name has one of these.")
    parser.add_argument("--verbose", action="store_true", help="Show every request.")
    options = parser.parse_args()
    (mail := MailServer()).start()
    print(
        "| Input | Most CPU | Growth | Memory added | Over idle | Slowest stop |\n|---|---|---|---|---|---|"
    )
    names = [name for name in PLAYS if not options.words or any(word in name for word in options.words)]
    try:
        results = [measure(name, mail, options) for name in names]
    finally:
        mail.stop()
    sys.exit(0 if all(results) else "Past a bound.")
