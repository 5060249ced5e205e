import random
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from pathlib import Path
from typing import NamedTuple

from benchmarks.faults import verdict
from benchmarks.faults.cluster import Cluster
from benchmarks.faults.traffic import Traffic, configuration
from tests.support.endpoint import Endpoint
from tests.support.peers import Dripping
from tests.support.postgres import Postgres
from tests.support.site import Site

DRIVERS = 6
SECONDS_TO_REST = 90


class Result(NamedTuple):
    breaches: Counter
    unknown: int
    effects: int
    kills: Counter
    freezes: Counter
    endings: Counter


def run(*, cases, seed, every, with_lock=True):
    """`every` is the mean number of seconds between kills. With 0, nothing is killed."""
    unlocked = {} if with_lock else {"PYTHONPATH": str(Path(__file__).with_name("unlocked"))}
    with (
        tempfile.TemporaryDirectory() as folder,
        Postgres() as postgres,
        Endpoint() as tool,
        Dripping() as receiver,
        closing(Site(Path(folder) / "site", "own", DATABASE_URL=postgres.url, **unlocked)) as site,
    ):
        # A call takes a while, so that kills land inside some.
        pauses = random.Random(seed)
        tool.answers |= dict.fromkeys(
            ["pay", "ship", "label"], lambda body: time.sleep(pauses.uniform(0, 0.4)) or body
        )
        site.run("migrate", "--skip-checks")
        silent = {"name": "silent", "channel": "webhook", "url": receiver.url, "events": ["review.approved"]}
        site.configure(**configuration(tool), receivers=[silent])
        cluster = Cluster(site, postgres)
        cluster.start_all()
        traffic = Traffic(cluster, tool, seed)
        with cluster.failing(seed, every=every) if every else nullcontext():
            played = _side_by_side(traffic.see_through, range(cases))
            while every and not cluster.has_lost_everyone:  # Each must die under traffic.
                played += _side_by_side(traffic.see_through, range(len(played), len(played) + DRIVERS))
        unknown = _let_rest(played, traffic)
        breaches = Counter({"opened twice": verdict.strays(played, traffic.agent)})
        for found in _side_by_side(lambda case: verdict.breaches(case, traffic.agent, tool), played):
            breaches.update(found)
        breaches["replies of 500"] = len(traffic.errors)
        site.run("audit", "verify")
        endings = Counter(_side_by_side(lambda case: traffic.agent.read(case.path)["state"], played))
        return Result(
            breaches,
            unknown,
            len(tool.calls("pay") + tool.calls("ship") + tool.calls("label")),
            cluster.kills,
            cluster.freezes,
            endings,
        )


def _side_by_side(function, items):
    pool = ThreadPoolExecutor(DRIVERS)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


def _let_rest(cases, traffic):
    """Wait for the last calls and settle the unknown ones. Returns how many those were."""
    unknown, deadline = 0, time.monotonic() + SECONDS_TO_REST
    while cases and time.monotonic() < deadline:
        cases = [case for case in cases if not verdict.is_over(traffic.agent.read(case.path))]
        unknown += sum(map(traffic.settle, cases))
        time.sleep(0.3)
    return unknown
