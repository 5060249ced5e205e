from decimal import Decimal

import pytest

from tests.policy.building import allow

BUDGET = {"sum": "args.amount", "limit": 100, "per": "1d", "by": "args.customer"}


def passes(agent, amount, customer="c", tool="refund"):
    return agent.propose(tool, {"amount": amount, "customer": customer})["state"] == "approved"


def test_a_budget_caps_a_sum_across_tools_for_each_key(rules, agent):
    rules(allow(budget=BUDGET))

    calls = [
        passes(agent, 60),
        passes(agent, 60, tool="credit"),
        passes(agent, 60, "other"),
        passes(agent, 40),
    ]

    assert calls == [True, False, True, True]
    assert "has no room" in agent.propose("refund", {"amount": 1, "customer": "c"})["rule_reason"]


def test_cents_add_up_exactly(rules, agent):
    rules(allow(budget=BUDGET | {"limit": Decimal("0.3")}))

    assert [passes(agent, Decimal(amount)) for amount in ("0.1", "0.2", "1e-300")] == [True, True, False]


def test_the_window_slides(rules, agent, clock):
    rules(allow(budget=BUDGET))
    passes(agent, 60)
    clock.advance(hours=20)
    passes(agent, 40)
    clock.advance(hours=5)

    assert [passes(agent, 61), passes(agent, 60), passes(agent, 1)] == [False, True, False]


@pytest.mark.parametrize("amount", [-50, "-50", "5", True, None, [5], Decimal("1e999"), Decimal("-1e999")])
def test_a_negative_or_odd_amount_never_fits_and_refills_nothing(rules, agent, amount):
    rules(allow(budget=BUDGET))
    passes(agent, 90)

    assert [passes(agent, amount), passes(agent, 11), passes(agent, 10)] == [False, False, True]


def test_respelling_the_key_opens_no_new_budget(rules, agent):
    rules(allow(budget=BUDGET))
    passes(agent, 100, 7)

    assert not any(passes(agent, 1, customer) for customer in ["7", " 7", Decimal("7.0"), [7], None])


def test_rules_can_share_a_count_and_a_new_version_does_not_reset_it(rules, agent):
    shared = {"name": "daily", "count": 2, "per": "1d"}
    rules(allow("a", tools=["a"], budget=shared))
    passes(agent, 1, tool="a")
    rules(allow("a", tools=["a"], budget=shared), allow("b", tools=["b"], budget=shared))

    assert [passes(agent, 1, tool="b"), passes(agent, 1, tool="a")] == [True, False]


def test_a_repeated_request_and_a_call_that_goes_to_a_person_spend_nothing(rules, agent):
    rules(allow(budget=BUDGET), tools=[{"name": "wire", "requires_approval": True}])
    for _ in range(3):
        agent.post("reviews", tool="refund", arguments={"amount": 50, "customer": "c"}, idempotency_key="k")

    assert [passes(agent, 50, tool="wire"), passes(agent, 50)] == [False, True]
