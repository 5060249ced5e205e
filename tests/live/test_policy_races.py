"""Budgets, twins and quorums across two real server processes."""

import time
from collections import Counter
from datetime import UTC, datetime
from functools import partial

import pytest

from secondkey import Gate, ToolFailed
from tests.policy.building import allow, ask
from tests.support.api import Caller
from tests.support.endpoint import Raw
from tests.support.waiting import at_once, free_port

VOTERS = [f"f{number}" for number in range(6)]
POLICY = {
    "rules": [
        allow(
            tools=["credit"], budget={"sum": "args.amount", "limit": 100, "per": "1d", "by": "args.customer"}
        ),
        allow("any-refund", tools=["refund", "pay"]),
        ask(tools=["wire"], approvers={"finance": 3}),
    ]
}


def test_policy_holds_under_concurrent_calls(new_site, backend, endpoint):
    site = new_site(backend).populate(
        roles=["finance"],
        users=[{"username": name, "roles": ["finance"]} for name in VOTERS],
        tools=[{"name": "refund", "identity": ["order_id"]}, {"name": "pay", "runs": endpoint.runs("pay")}],
        policy=POLICY,
    )
    urls = [site.start().url, site.serve(name="second", port=free_port())]
    agents = [Caller(site.keys["support-bot"], url=url) for url in urls] * 8
    voters = [Caller(site.keys[name], url=urls[index % 2]) for index, name in enumerate(VOTERS)]

    def states(tool, arguments):
        return Counter(
            r["state"] for r in at_once(*[partial(agent.propose, tool, arguments) for agent in agents])
        )

    for round in range(3):
        assert states("credit", {"amount": 30, "customer": round}) == {"approved": 3, "pending": 13}
        assert states("refund", {"order_id": round}) == {"approved": 1, "pending": 15}

        review = agents[0].propose("wire", {"round": round})
        votes = at_once(*[partial(voter.approve, review) for voter in voters])
        assert Counter(reply.status_code for reply in votes) == {200: 3, 409: 3}
        assert agents[0].events(review).count("review.approved") == 1

    @Gate(site.url, site.keys["support-bot"], wait=60).requires_approval
    def pay(number):
        raise AssertionError("The server makes this call.")

    assert at_once(*[partial(pay, number) for number in range(8)]) == [
        {"number": number} for number in range(8)
    ]
    assert len(endpoint.received) == 8
    endpoint.answers["pay"] = Raw(402, b"No funds")
    with pytest.raises(ToolFailed, match="No funds"):
        pay(9)


def test_an_undo_racing_the_release_has_one_winner(new_site, backend):
    site = new_site(backend).populate(policy={"default": {"undo": "0.5s"}}).start()
    agent, rita = site["support-bot"], site["rita"]

    for offset in range(-40, 41, 8):
        review = rita.approve(agent.propose("t", {"offset": offset})).expect(200)
        release = datetime.fromisoformat(review["release_at"])
        time.sleep(max((release - datetime.now(UTC)).total_seconds() + offset / 1000, 0))
        undo, *claims = at_once(partial(rita.act, review, "undo"), *[partial(agent.claim, review)] * 2)
        claims.append(agent.claim(agent.get(review, "?wait=0.1")))

        assert undo.status_code in (200, 409)
        assert [reply.status_code for reply in [undo, *claims]].count(200) == 1
