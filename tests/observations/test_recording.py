from decimal import Decimal

import pytest
from django.core import mail

from audit.models import Event
from notifications.models import Delivery
from observations import services
from observations.models import Observation
from tests.policy.building import allow, ask, deny
from tests.support import cast, commands

BUDGET = {"sum": "args.amount", "limit": 100, "per": "1d"}


def refund(amount, **fields):
    return {"tool": "refund", "arguments": {"amount": amount}, **fields}


def observe(agent, *calls):
    return agent.post("observations", calls=list(calls)).expect(201)


def listed(caller, query=""):
    return caller.read(f"observations{query}")["results"][::-1]


def test_each_call_says_what_policy_would_have_done(rules, agent):
    rules(
        deny(when="args.amount > 1000"),
        allow(when="args.amount < 10"),
        ask(approvers={"finance": 2}),
        tools=[{"name": "refund", "schema": {"required": ["amount"]}}],
    )

    observe(agent, refund(Decimal("1.10")), refund(50), refund(5000), {"tool": "refund", "arguments": {}})

    assert [(each["would"], each["rule"], each["approvers"]) for each in listed(agent)] == [
        ("allow", "small", {}),
        ("review", "large", {"finance": 2}),
        ("deny", "never", {}),
        ("deny", "(schema)", {}),
    ]
    assert str(listed(agent, "?would=allow")[0]["arguments"]["amount"]) == "1.10"


def test_an_observation_is_no_review_and_sets_nothing_off(rules, agent, reviewer, endpoint, background):
    facts = {"order": {"http": {"url": f"{endpoint.url}/order"}}}
    tool = {"name": "refund", "runs": endpoint.runs("refund"), "facts": facts}
    rules(allow(when="args.amount < facts.order.paid"), tools=[tool])
    events = Event.objects.count()

    assert observe(agent, refund(5))["server_tools"] == ["refund"]
    background()

    [seen] = listed(agent)
    assert (seen["would"], seen["rule_errors"]) == ("review", {"small": 'The fact "order" is missing.'})
    assert agent.claim(seen).status_code == 404
    assert agent.read("reviews")["results"] == reviewer.pending() == mail.outbox == []
    assert (Event.objects.count(), Delivery.objects.count(), len(endpoint.received)) == (events, 0, 0)


def test_a_tool_that_always_needs_a_person_would_be_reviewed(rules, agent):
    rules(allow(), tools=[{"name": "refund", "requires_approval": True}])

    observe(agent, refund(5))

    assert [(each["would"], each["approvers"]) for each in listed(agent)] == [("review", {"reviewers": 1})]


def test_would_follows_a_budget_and_spends_none_of_it(rules, agent, clock):
    rules(allow(budget=BUDGET))
    agent.propose("refund", {"amount": 20})

    observe(agent, refund(50), refund(50))
    observe(agent, refund(30), refund(1))
    assert agent.propose("refund", {"amount": 80})["state"] == "approved"
    clock.advance(hours=25)
    observe(agent, refund(100))

    assert [each["would"] for each in listed(agent)] == ["allow", "review", "allow", "review", "allow"]


def test_a_batch_that_is_sent_again_counts_once(rules, agent):
    rules(allow(budget=BUDGET))
    batch = [refund(40, idempotency_key="a"), refund(40, idempotency_key="a")]

    counts = [
        (each["recorded"], each["repeated"]) for each in (observe(agent, *batch), observe(agent, *batch))
    ]
    observe(cast.agent("other"), refund(60, idempotency_key="a"))

    assert counts == [(1, 1), (0, 2)]
    assert list(Observation.objects.values_list("would", flat=True)) == ["allow", "allow"]


def test_a_bad_call_loses_no_other(agent):
    odd = b'{"tool": "odd", "arguments": {"a": NaN, "b": "\\u0000"}, "called_at": "9999-01-01T00:00:00Z"}'
    early = b'{"tool": "t", "arguments": {}, "called_at": "0001-01-01T00:00:00Z"}'
    body = b'{"calls": [{"tool": "t"}, null, %s, %s, {"tool": "good", "arguments": {}}]}' % (early, odd)

    receipt = agent.post("observations", body).expect(201)

    assert [each["index"] for each in receipt["refused"]] == [0, 1, 2]
    assert "arguments" in receipt["refused"][0]["problem"]["detail"]
    assert [(each["tool"], each["called_at"] <= each["created_at"]) for each in listed(agent)] == [
        ("odd", True),
        ("good", True),
    ]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"calls": [refund(1)] * 1001}, "1,000"),
        ({"calls": [{"tool": "t"}]}, "calls[0].arguments"),
        ({}, "calls"),
    ],
)
def test_a_batch_with_nothing_to_record_is_refused(agent, body, cause):
    assert cause in agent.post("observations", body).expect(400)["detail"]


def test_only_its_agent_administrators_and_auditors_read_one(agent, administrator, auditor, reviewer):
    observe(agent, refund(1))

    assert [len(listed(each)) for each in (agent, administrator, auditor, cast.agent("other"))] == [
        1,
        1,
        1,
        0,
    ]
    assert reviewer.request("GET", "observations").status_code == 403
    assert administrator.post("observations", calls=[refund(1)]).status_code == 403


def test_a_secret_is_masked_for_people_even_if_it_was_declared_later(rules, agent, administrator):
    rules(deny(when="int(args.card) > 1"))
    observe(agent, {"tool": "pay", "arguments": {"card": "4111-x"}, "reasoning": "With 4111-x."})
    rules(tools=[{"name": "pay", "secret_fields": ["card"]}])

    assert "4111-x" not in administrator.request("GET", "observations").text
    assert listed(agent)[0]["arguments"] == {"card": "4111-x"}


def test_a_person_can_be_observed_under_an_agents_name(rules, reviewer, administrator):
    rules(allow(agents=["mcp:files"], when="on_behalf_of == 'rita'"))

    services.record([refund(1)], actor=reviewer.account, agent_name="mcp:files")

    [seen] = listed(administrator)
    assert (seen["agent"], seen["on_behalf_of"], seen["would"]) == ("mcp:files", "rita", "allow")


def test_erasure_deletes_those_that_hold_the_text(agent):
    observe(agent, refund("Jo Bloggs"), refund(1, on_behalf_of="jo bloggs"), refund(2))

    assert "Would erase 2 observations." in commands.run("erase", "--matching", "JO BLOGGS", "--dry-run")
    assert len(listed(agent)) == 3
    commands.run("erase", "--matching", "JO BLOGGS")

    assert [each["arguments"] for each in listed(agent)] == [{"amount": 2}]
