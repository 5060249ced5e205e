"""Every kind of caller, on every route, in every state."""

import pytest
from django.db import transaction

from accounts import keys
from audit.actors import SYSTEM
from tests.support import cast
from tests.support.api import Caller

STATES = [
    "pending",
    "approved",
    "rejected",
    "expired",
    "cancelled",
    "claimed",
    "succeeded",
    "unknown",
    "void",
]

# Route: who is let in, and the states in which they get 200. In the other states they get 409.
READERS = {"agent", "reviewer", "requester", "owner", "administrator"}
PARTIES = {"agent", "reviewer", "requester"}
ROUTES = {
    "read": (READERS, STATES),
    "events": (READERS, STATES),
    "decision": ({"reviewer"}, ["pending"]),
    "patch": ({"reviewer"}, ["pending"]),
    "claim": ({"agent"}, ["approved", "claimed"]),
    "outcome": ({"agent"}, ["claimed", "succeeded", "unknown"]),
    "settle": ({"reviewer", "administrator"}, ["unknown"]),
    "cancel": (PARTIES, ["pending", "approved", "cancelled"]),
    "messages": (PARTIES, ["pending"]),
}
KEYLESS = {"nobody", "unknown key", "revoked key", "deactivated person", "deactivated agent"}
AGENTS = {"agent", "other agent"}
FOR_AGENTS = {"claim", "outcome"}
FOR_PEOPLE = {"decision", "patch", "settle"}


def expected(who, route, state):
    allowed, succeeds_in = ROUTES[route]
    if who in KEYLESS:
        return 401
    if route in (FOR_PEOPLE if who in AGENTS else FOR_AGENTS):
        return 403
    if who not in READERS:
        return 404
    if who not in allowed:
        return 403
    return 200 if state in succeeds_in else 409


def call(caller, route, review):
    match route:
        case "read":
            return caller.request("GET", f"reviews/{review['id']}")
        case "events":
            return caller.request("GET", f"reviews/{review['id']}/events")
        case "decision":
            return caller.approve(review)
        case "patch":
            return caller.request(
                "PATCH", f"/api/features/executions/review/{review['id']}", {"status": "APPROVED"}
            )
        case "claim":
            return caller.claim(review, "c")
        case "outcome":
            return caller.report(review, "c")
    bodies = {"settle": {"status": "failed"}, "cancel": {}, "messages": {"text": "Hello"}}
    return caller.act(review, route, **bodies[route])


@pytest.fixture
def callers(agent, reviewer, owner, administrator):
    revoked, gone, retired = (
        cast.person("rev", "reviewers"),
        cast.person("gone", "reviewers"),
        cast.agent("old"),
    )
    keys.revoke(revoked.account.keys.get(), actor=SYSTEM)
    for caller in (gone, retired):
        caller.account.is_active = False
        caller.account.save()
    return {
        "agent": agent,
        "other agent": cast.agent("other"),
        "reviewer": reviewer,
        "requester": cast.person("req", "reviewers"),
        "owner": owner,
        "administrator": administrator,
        "other role": cast.person("fin", "finance"),
        "no role": cast.person("guest"),
        "nobody": Caller(None),
        "unknown key": Caller("skey_0"),
        "revoked key": revoked,
        "deactivated person": gone,
        "deactivated agent": retired,
    }


def review_in(state, agent, decider, clock):
    review = agent.propose(on_behalf_of="req")
    if state in ("approved", "claimed", "succeeded", "unknown", "void"):
        decider.approve(review).expect(200)
    if state in ("claimed", "succeeded", "unknown"):
        agent.claim(review, "c").expect(200)
    if state == "succeeded":
        agent.report(review, "c").expect(200)
    if state == "rejected":
        decider.reject(review).expect(200)
    if state == "cancelled":
        agent.act(review, "cancel").expect(200)
    if state in ("expired", "unknown", "void"):
        clock.advance(days=4)
    return agent.get(review)


@pytest.mark.parametrize("state", STATES)
def test_each_caller_gets_exactly_its_rights(state, callers, agent, colleague, clock):
    review = review_in(state, agent, colleague, clock)
    assert state in (review["state"], review["execution"]["state"])

    for who, caller in callers.items():
        for route in ROUTES:
            with transaction.atomic():
                reply = call(caller, route, review)
                assert reply.status_code == expected(who, route, state), (who, route, reply.text)
                if reply.status_code != 200:
                    assert reply.headers["Content-Type"] == "application/problem+json"
                    assert agent.get(review) == review, (who, route)
                transaction.set_rollback(True)


def test_only_agents_propose_and_lists_hold_only_what_concerns_the_caller(callers, agent):
    review = agent.propose(on_behalf_of="req")

    for who, caller in callers.items():
        listed = caller.request("GET", "reviews")
        proposed = caller.post("reviews", tool="t")
        if who in KEYLESS:
            assert listed.status_code == proposed.status_code == 401
        else:
            assert [r["id"] for r in listed["results"]] == ([review["id"]] if who in PARTIES else []), who
            assert proposed.status_code == (400 if who in AGENTS else 403), who


def test_the_page_opens_for_the_same_people_as_the_api(callers, agent, client):
    review = agent.propose(on_behalf_of="req")

    for who in callers.keys() - KEYLESS - AGENTS:
        assert callers[who].browser.get(review["url"]).status_code == (200 if who in READERS else 404), who
    assert client.get(review["url"], headers={"Authorization": f"Bearer {agent.key}"}).status_code == 302


def test_a_browser_session_does_not_open_the_api(reviewer):
    assert reviewer.browser.get("/api/v1/reviews").status_code == 401
