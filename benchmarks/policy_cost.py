"""What rules add to a create, and what a replay needs: python -m benchmarks.policy_cost"""

import json
import os
import subprocess
import time
from contextlib import ExitStack
from statistics import median

import httpx

from benchmarks import harness

ROUNDS, CALLS = 7, 100
HISTORY = """
from datetime import timedelta
from django.utils import timezone
now = timezone.now()
for start in range({have}, {want}, 5000):
    Review.objects.bulk_create(
        Review(
            tool="refund", agent_name="support-bot", summary="refund", decided_by_kind="person",
            arguments={{"amount": n % 300, "customer": n}}, state="approved" if n % 50 else "rejected",
            created_at=now - timedelta(minutes=n), expires_at=now,
        )
        for n in range(start, start + 5000)
    )
"""


def policy(size):
    """The worst case: every rule names the tool, and only the last one matches."""
    misses = [
        {"name": f"r{n}", "tools": ["refund"], "when": f"args.amount > {1000 + n}", "effect": "deny"}
        for n in range(size - 1)
    ]
    return {
        "rules": [
            *misses,
            {"name": "small", "tools": ["refund"], "when": "args.amount < 100", "effect": "allow"},
        ]
    }


def milliseconds_a_create(client):
    started = time.perf_counter()
    for number in range(CALLS):
        reply = client.post(
            "/api/v1/reviews", json={"tool": "refund", "arguments": {"amount": 5, "n": number}}
        )
        assert reply.json()["rule"] == "small"
    return (time.perf_counter() - started) * 1000 / CALLS


def compare_creates(postgres):
    with ExitStack() as stack:
        clients = []
        for size in (1, 200):
            site = stack.enter_context(harness.site(postgres)).populate(policy=policy(size)).start()
            headers = {"Authorization": f"Bearer {site.keys['support-bot']}"}
            clients.append(stack.enter_context(httpx.Client(base_url=site.url, headers=headers)))
        rounds = [[milliseconds_a_create(client) for client in clients] for _ in range(ROUNDS + 1)][1:]
    one, many = map(median, zip(*rounds, strict=True))
    print(f"create: {one:.1f} ms with 1 rule, {many:.1f} ms with 200, {many / one - 1:+.0%}")


def measure_replays(postgres):
    budget = {"sum": "args.amount", "limit": 500, "per": "1d", "by": "args.customer"}
    with harness.site(postgres) as site:
        (site.populate().folder / "draft.json").write_text(
            json.dumps({"rules": [policy(1)["rules"][0] | {"budget": budget}]})
        )
        for have, want in [(0, 10_000), (10_000, 100_000)]:
            site.run("shell", "-c", HISTORY.format(have=have, want=want))
            started = time.perf_counter()
            words = [site.command, "policy", "replay", "draft.json"]
            with subprocess.Popen(
                words,
                env=site.environment,
                cwd=site.folder,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
            ) as replay:
                updates = len(replay.stderr.readlines())
                usage = os.wait4(replay.pid, 0)[2]
            took = time.perf_counter() - started
            print(f"replay of {want:,}: {took:.0f} s, {usage.ru_maxrss // 1024} MB, {updates} updates")


if __name__ == "__main__":
    on_postgres = harness.options(__doc__).postgres
    compare_creates(on_postgres)
    measure_replays(on_postgres)
