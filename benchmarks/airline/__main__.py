"""Plays an agent's airline calls through a real server: python -m benchmarks.airline PATH_TO_TAU_BENCH"""

import argparse
from collections import Counter
from pathlib import Path

from benchmarks import harness
from benchmarks.airline import recordings
from core import documents
from tests.support.endpoint import Endpoint

CONFIGURATION = Path(__file__).with_name("secondkey.yaml")


def on_arguments_alone(configuration):
    policy = configuration["policy"]
    return {"policy": policy | {"rules": [rule for rule in policy["rules"] if "facts." not in rule["when"]]}}


def play(changes, airline, records, configuration, postgres):
    """Count the calls that are held back, by their rule and whether they were right."""
    held = Counter()
    with harness.site(postgres) as site:
        agent = site.populate(**configuration).start()["support-bot"]
        for change in changes:
            records.answers = airline.records_before(change)
            review = agent.propose(change.tool, change.arguments)
            # An error would hold a call back too, and must not be counted as a catch.
            assert not review["rule_error"], review["rule_reason"]
            assert "missing" not in review["rule_reason"], review["rule_reason"]
            if review["state"] != "approved":
                held[review["rule"], change.is_right] += 1
    return held


def report(title, held, changes):
    total = Counter(change.is_right for change in changes)
    wrong, right = (sum(count for (_, each), count in held.items() if each == kind) for kind in (False, True))
    print(
        f"{title}: held back {wrong} of {total[False]} wrong calls, and {right} of {total[True]} right ones"
    )
    for rule in sorted({rule for rule, _ in held}):
        print(f"  {rule}: {held[rule, False]} wrong, {held[rule, True]} right")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="Of github.com/sierra-research/tau-bench, at 59a200c.")
    parser.add_argument("--postgres", action="store_true", help="PostgreSQL and Redis, instead of SQLite.")
    options = parser.parse_args()
    if not (options.checkout / recordings.CONVERSATIONS).exists():
        parser.error(
            f"{options.checkout} is not a checkout of τ-bench: it has no {recordings.CONVERSATIONS}."
        )
    changes, airline = list(recordings.changes(options.checkout)), recordings.Airline(options.checkout)
    with Endpoint() as records:
        full = documents.parse(CONFIGURATION.read_text().replace("RECORDS", records.url))
        for title, configuration in [("Arguments alone", on_arguments_alone(full)), ("With facts", full)]:
            report(title, play(changes, airline, records, configuration, options.postgres), changes)


if __name__ == "__main__":
    main()
