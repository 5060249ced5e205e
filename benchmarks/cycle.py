"""The approval cycle beside DBOS and LangGraph, and an allowed call beside bare DRF: make benchmark

A cycle is: start, a step, a durable pause, approval from outside, a step, done. Rounds are interleaved.
"""

import argparse
import json
import subprocess
import sys
import time
from contextlib import ExitStack
from itertools import count
from statistics import median

from benchmarks import harness
from benchmarks.harness import SUPPORT, Light
from benchmarks.support import driving
from tests.support.waiting import free_port, is_listening, until

STEP = {"type": "agent", "agent_id": "clock"}
STEPS = [
    {"id": "before", **STEP},
    {"id": "gate", "type": "approval", "notification_channel": "none"},
    {"id": "after", **STEP},
]
CONFIGURATION = {
    "agents": [{"name": "clock", "runs": {"python": "steps:now"}}],
    "workflows": [{"name": "flow", "definition": {"steps": STEPS}}],
    "policy": {
        "rules": [{"name": "small", "tools": ["refund"], "when": "args.amount < 100", "effect": "allow"}]
    },
}


class Secondkey:
    def __init__(self, site):
        self.agent, self.person = (Light(site.port, site.keys[name]) for name in ("support-bot", "rita"))
        self.numbers = count()

    def cycle(self, think):
        """Two requests, each of which waits for the run."""
        run = self.agent("workflows/flow/runs?wait=60", {})
        think()
        decided = time.time()
        reply = self.approve(run["reviews"][0], "?wait=60")
        assert reply["run_state"] == "completed"
        return lambda: self.agent(f"runs/{run['id']}")["output"] - decided

    def delay(self, think):
        """The last step gives the time at which it ran. Reading that is no part of the cycle."""
        return self.cycle(think)()

    def cycle_of_five(self, think):
        run = self.agent("workflows/flow/runs", {})
        path = f"runs/{run['id']}?wait=60"
        review = self.person(f"reviews/{self.agent(path)['steps'][1]['review_id']}")
        think()
        decided = time.time()
        self.approve(review)
        return self.agent(path)["output"] - decided

    def wake(self, think):
        review = self.agent("reviews", {"tool": "pay", "arguments": {"n": next(self.numbers)}})
        self.agent.send(f"reviews/{review['id']}?wait=60")
        think()
        decided = time.time()
        self.person.send(
            f"reviews/{review['id']}/decision",
            {"decision": "approve", "payload_hash": review["payload_hash"]},
        )
        assert self.agent.receive()["state"] == "approved"
        woken = time.time()
        self.person.receive()
        return woken - decided

    def approve(self, review, query=""):
        return self.person(
            f"reviews/{review['id']}/decision{query}",
            {"decision": "approve", "payload_hash": review["payload_hash"]},
        )

    def allowed_call(self, client=None):
        number = next(self.numbers)
        body = {"tool": "refund", "arguments": {"amount": 5, "n": number}, "claim_id": str(number)}
        reply = (client or self.agent)("reviews", body)
        assert client or reply["execution"]["claimed_by_you"]


def peer(name, stack):
    url = stack.enter_context(harness.site(True)).environment["DATABASE_URL"]
    process = subprocess.Popen(
        [sys.executable, SUPPORT / "peers.py", name, url],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    stack.callback(process.kill)

    def measure(seconds):
        print(seconds, file=process.stdin, flush=True)
        return json.loads(process.stdout.readline())

    return measure


def minimal(stack):
    site, port = stack.enter_context(harness.site(True)), free_port()
    site.spawn("minimal", sys.executable, SUPPORT / "minimal.py", site.environment["DATABASE_URL"], str(port))
    until(lambda: is_listening(port))
    return Light(port, "key"), site.processes["minimal"]


def main(options):
    with ExitStack() as stack:
        site = stack.enter_context(harness.site(True, **{} if options.redis else {"BROKER_URL": ""}))
        ours = Secondkey(site.populate(**CONFIGURATION).start("--workers", str(options.workers)))
        single = Secondkey(
            stack.enter_context(harness.site(True, BROKER_URL="")).populate(**CONFIGURATION).start()
        )
        bare, _ = minimal(stack)
        contestants = {
            "Secondkey": lambda seconds: {
                "rate": driving.rate(lambda: ours.cycle(lambda: None), seconds),
                "latency": driving.latency(ours.delay),
                "wake": driving.latency(ours.wake),
            },
            "with five requests": lambda seconds: driving.measure(ours.cycle_of_five, seconds),
            "DBOS": peer("DBOS", stack),
            "LangGraph": peer("LangGraph", stack),
            "allowed call": lambda seconds: {"rate": driving.rate(single.allowed_call, seconds / 2)},
            "minimal DRF": lambda seconds: {
                "rate": driving.rate(lambda: single.allowed_call(bare), seconds / 2)
            },
        }
        lengths = [1, *[options.seconds] * options.rounds]  # The first round only warms up.
        rounds = [{name: run(seconds) for name, run in contestants.items()} for seconds in lengths][1:]

    def of(name, measure):
        return median(each[name][measure] for each in rounds)

    for name in ("Secondkey", "with five requests", "DBOS", "LangGraph"):
        rate, latency = of(name, "rate"), of(name, "latency")
        print(f"{name:18} {rate:6.1f} cycles/s   decision to next step {latency:5.1f} ms")
    faster = max(of("DBOS", "rate"), of("LangGraph", "rate"))
    two, five = (of(name, "rate") / faster for name in ("Secondkey", "with five requests"))
    print(f"Cycles a second: {two:.2f}x the faster peer with two requests, {five:.2f}x with five")
    for label, measure in [("next step", "latency"), ("woken agent", "wake")]:
        taken = of("Secondkey", measure)
        print(f"Decision to {label}: {taken:.1f} ms, {taken / of('DBOS', 'latency'):.2f}x DBOS")
    allowed, floor = of("allowed call", "rate"), of("minimal DRF", "rate")
    print(f"Allowed calls, one process each: {allowed:.0f}/s beside {floor:.0f}/s, {allowed / floor:.2f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--workers", type=int, default=2, help="Secondkey's web processes.")
    parser.add_argument("--redis", action="store_true", help="A separate worker and beat, behind Redis.")
    main(parser.parse_args())
