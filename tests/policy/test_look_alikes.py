"""A name that only looks like another gets no easier way through."""

import pytest

from tests.policy.building import allow, deny
from tests.support import cast
from tests.support.workers import lease_next
from tests.workflows.building import gate

COMPOSED, DECOMPOSED = "Jos\u00e9", "Jose\u0301"
LIKE_DELETE = [
    " delete",
    "delete ",
    "delete\n",
    "del\u200bete",
    "\u00a0delete",
    "\uff44elete",
    "delete\ufe0f",
]


@pytest.mark.parametrize("name", LIKE_DELETE)
@pytest.mark.parametrize("rule", [deny(tools=["delete"]), deny(when='tool == "delete"')])
def test_a_look_alike_meets_a_deny_rule(rules, agent, name, rule):
    rules(rule, allow())

    assert agent.propose(name)["state"] == "rejected"


def test_a_look_alike_cannot_use_an_allow_rule(rules, agent):
    rules(allow(tools=["read"]))

    assert [agent.propose(name)["state"] for name in ("read", " read")] == ["approved", "pending"]


@pytest.mark.parametrize(("written", "sent"), [(COMPOSED, DECOMPOSED), (DECOMPOSED, COMPOSED)])
def test_an_accent_matches_however_it_is_encoded(rules, agent, written, sent):
    rules(deny(tools=[written]), allow())

    assert agent.propose(sent)["state"] == "rejected"


def test_a_look_alike_gets_the_tools_checks(rules, agent, reviewer):
    rules(allow(), tools=[{"name": "delete", "requires_approval": True, "secret_fields": ["token"]}])

    review = reviewer.get(agent.propose(" delete", {"token": "hunter22"}))

    assert (review["state"], review["arguments"]) == ("pending", {"token": "[secret]"})


def test_a_no_sticks_to_a_look_alike(agent, reviewer):
    reviewer.reject(agent.propose("delete")).expect(200)

    assert agent.propose("delete ")["decided_by_kind"] == "memory"


@pytest.mark.parametrize("twin", [DECOMPOSED, f"{COMPOSED}\u200b", f" {COMPOSED.upper()}"])
def test_look_alike_values_share_a_budget(rules, agent, twin):
    rules(allow(budget={"count": 1, "per": "1d", "by": "args.customer"}))

    states = [agent.propose("refund", {"customer": name})["state"] for name in (COMPOSED, twin, "Ann")]

    assert states == ["approved", "pending", "approved"]


def test_look_alike_values_are_one_identity(rules, agent):
    rules(allow(), tools=[{"name": "refund", "identity": ["customer"]}])

    states = [agent.propose("refund", {"customer": name})["state"] for name in (COMPOSED, DECOMPOSED)]

    assert states == ["approved", "pending"]


def test_an_invisible_character_does_not_let_a_requester_vote(agent, reviewer):
    assert reviewer.approve(agent.propose(on_behalf_of="ri\u200bta")).expect(403)["code"] == "requester"


@pytest.mark.parametrize(("second", "status"), [("bob", 409), (None, 409), ("Ann@example.com", 200)])
def test_an_idempotency_key_belongs_to_one_requester(define, agent, second, status):
    cast.person("ann")
    define(gate("ok"))
    for path, body in [("reviews", {"tool": "refund", "arguments": {}}), ("workflows/flow/runs", {})]:
        agent.post(path, idempotency_key="k", on_behalf_of="ann", **body).expect(201)

        assert agent.post(path, idempotency_key="k", on_behalf_of=second, **body).status_code == status


@pytest.mark.parametrize("rule", [allow(when='tool != "delete"'), allow(tools=["[!d]*"])])
def test_a_look_alike_cannot_use_an_allow_rule_that_leaves_its_tool_out(
    rules, agent, endpoint, background, rule
):
    rules(rule, tools=[{"name": "delete", "runs": endpoint.runs("delete")}])

    review = agent.propose(" delete")
    background()

    assert (review["state"], endpoint.received) == ("pending", [])


def test_an_allow_rule_covers_the_spelling_that_it_lists(rules, agent):
    rules(allow(tools=[DECOMPOSED]))

    assert agent.propose(DECOMPOSED)["state"] == "approved"


def test_a_look_alike_shares_the_tools_limit_on_parallel_calls(rules, agent, endpoint):
    rules(allow(), tools=[{"name": "pay", "runs": endpoint.runs("pay"), "max_parallel": 1}])
    agent.propose("pay"), agent.propose(" pay")

    assert [bool(lease_next()) for _ in range(2)] == [True, False]
