import re
from decimal import Decimal

import pytest
from django.core.management import CommandError

from core import documents
from tests.policy.building import allow, ask, deny, refund
from tests.support import cast
from tests.support.site import ROOT

TIERS = [
    deny(when="args.amount > 100000", tools=["refund"], reason="Use a bank transfer."),
    allow(when="args.amount > 0 && args.amount <= 100", tools=["ref*"], agents=["support-*"]),
    ask(when="args.amount > 1000", tools=["refund"], approvers={"finance": 1}, timeout="1h"),
]


@pytest.mark.parametrize(
    ("amount", "state", "rule"),
    [
        (100, "approved", "small"),
        (Decimal("99.99"), "approved", "small"),
        (Decimal("100.000000000000000000001"), "pending", "default"),
        (-5, "pending", "default"),
        (1001, "pending", "large"),
        (10**30, "rejected", "never"),
    ],
)
def test_the_first_matching_rule_decides_and_the_review_says_which(rules, agent, amount, state, rule):
    rules(*TIERS)

    review = refund(agent, amount)

    assert (review["state"], review["rule"]) == (state, rule)
    assert ("args.amount" if rule != "default" else "No rule matched") in review["rule_reason"]


def test_globs_limit_a_rule_to_its_tools_and_agents(rules, agent):
    rules(*TIERS)

    assert (
        refund(cast.agent("other"), 5)["state"]
        == agent.propose("Refund", {"amount": 5})["state"]
        == "pending"
    )


def test_an_allowed_call_is_claimed_at_once_and_bothers_nobody(
    rules, agent, reviewer, background, mailoutbox
):
    rules(*TIERS)

    review = refund(agent, 5, claim_id="c", idempotency_key="k")
    again = {"tool": "refund", "arguments": review["arguments"], "idempotency_key": "k"}
    background()

    assert (review["execution"]["claimed_by_you"], review["decided_by"], review["decided_by_kind"]) == (
        True,
        "small",
        "rule",
    )
    assert agent.post("reviews", **again, claim_id="c")["execution"]["claimed_by_you"] is True
    assert agent.post("reviews", **again, claim_id="d")["execution"]["claimed_by_you"] is False
    assert agent.events(review) == ["review.created", "review.approved", "review.claimed"]
    assert (mailoutbox, reviewer.read("reviews")["results"]) == ([], [])


def test_a_denied_call_tells_the_agent_why_and_cannot_be_claimed(rules, agent):
    rules(*TIERS)

    review = refund(agent, 10**6, claim_id="c")

    assert (review["feedback"]["code"], review["execution"]["claimed_by_you"]) == ("denied", False)
    assert "Use a bank transfer." in review["feedback"]["message"]
    assert agent.claim(review).status_code == 409


@pytest.mark.parametrize(
    "when", ["args.absent > 1", "args.order_id > 1", "args.order_id", "1 / (args.amount - 5) > 0"]
)
@pytest.mark.parametrize(
    ("effect", "state", "rule"),
    [("allow", "pending", "default"), ("review", "pending", "r"), ("deny", "rejected", "r")],
)
def test_a_rule_that_cannot_be_evaluated_never_lets_a_call_through(rules, agent, when, effect, state, rule):
    rules({"name": "r", "when": when, "effect": effect})

    review = refund(agent, 5)

    assert (review["state"], review["rule"]) == (state, rule)
    assert "could not be evaluated" in review["rule_reason"]


def test_a_broken_rule_never_approves_by_timeout(rules, agent, clock):
    rules(ask(when="args.absent > 1", timeout=60, on_timeout="approve"))
    review = refund(agent, 5)
    clock.advance(seconds=61)

    assert agent.get(review)["state"] == "expired"


@pytest.mark.parametrize(("own", "state"), [(None, "approved"), (1, "expired"), (60, "expired")])
def test_an_agents_own_deadline_only_ever_expires(rules, agent, clock, own, state):
    rules(ask(timeout=60, on_timeout="approve"))
    review = refund(agent, 5, timeout_seconds=own)
    clock.advance(seconds=61)

    assert agent.get(review)["state"] == state


def test_rules_see_who_asks_and_when(rules, agent, clock):
    when = 'agent == "support-bot" && on_behalf_of == "sam" && context.vip'
    when += ' && now > timestamp("2020-01-01T00:00:00Z")'
    rules(allow(when=when, expires="2999-01-01"), allow("old", expires="2020-01-01"))

    assert refund(agent, 5, on_behalf_of="sam", context={"vip": True})["state"] == "approved"
    assert refund(agent, 5, on_behalf_of="sam")["state"] == "pending"


@pytest.mark.parametrize(
    "command",
    ["git status; rm -rf ~", "git status\nrm -rf ~", "git status $(id)", ["git status"], "git status\n"],
)
def test_the_documented_rules_are_safe_to_copy(apply, agent, command):
    examples = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/policy.md").read_text(), re.DOTALL)
    for example in reversed(examples):
        apply(documents.parse(example))

    assert agent.propose("shell", {"command": "git status"})["state"] == "approved"
    assert agent.propose("shell", {"command": command})["state"] == "pending"


def test_an_edit_into_a_higher_tier_waits_for_it_and_keeps_its_approvers(
    rules, agent, reviewer, clock, background, mailoutbox
):
    fin = cast.person("fin", "finance")
    rules(TIERS[0], TIERS[2], default={"timeout": 60, "on_timeout": "approve"})
    review, ignored = refund(agent, 50), refund(agent, 50, "A-2")

    edited = reviewer.approve(review, arguments={"order_id": "A-1", "amount": 50_000}).expect(200)
    reviewer.approve(ignored, arguments={"order_id": "A-2", "amount": 50_000})
    background()

    assert (edited["state"], edited["rule"], edited["approvers"]) == (
        "pending",
        "large",
        {"reviewers": 1, "finance": 1},
    )
    assert {mail.to[0] for mail in mailoutbox} == {"fin@example.com"}
    assert fin.approve(review).expect(409)["code"] == "stale_payload"
    assert fin.approve(edited)["state"] == "approved"
    clock.advance(seconds=61)
    assert agent.get(ignored)["state"] == "expired"


def test_an_edit_into_the_allowed_range_still_needs_the_whole_quorum(rules, agent):
    rules(TIERS[1], ask(approvers={"finance": 2}))

    edited = cast.person("fin", "finance").approve(refund(agent, 5000), arguments={"amount": 5}).expect(200)

    assert (edited["state"], edited["approvers"]) == ("pending", {"finance": 2})


def test_an_edit_that_policy_denies_changes_nothing(rules, agent, reviewer):
    rules(*TIERS)
    review = refund(agent, 500)

    assert reviewer.approve(review, arguments={"amount": 10**6}).expect(400)["code"] == "edit_denied"
    assert agent.get(review) == review


def test_a_sampled_share_goes_to_people_anyway(rules, agent):
    rules(allow(sample=1), ask(approvers={"finance": 1}))

    review = refund(agent, 5)

    assert (review["state"], review["approvers"]) == ("pending", {"finance": 1})
    assert "checked anyway" in review["rule_reason"]


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        (allow(when="arg.amount < 5"), "policy.rules[1].when: At line 1, column 4: undeclared reference"),
        (allow(when="1 + 1"), "must give true or false"),
        (allow(when=None), "policy.rules[1].when: This is empty"),
        (allow(tools=[]), "may not be empty"),
        (allow(wen="true"), 'Did you mean "when"'),
        (allow("first"), 'The name "first" is taken'),
        (allow(approvers={"finance": 1}), "Only a review rule"),
        (allow(budget={"sum": "args.a", "per": "1d"}), "sum with limit"),
        (ask(budget={"count": 1, "per": "1d"}), "Only an allow rule"),
        (ask(approvers={"finanse": 1}), 'Did you mean "finance"'),
        (ask(approvers={"finance": 0}), "greater than or equal to 1"),
        (ask(timeout="1 week"), "not a duration"),
        (ask(on_timeout="escalate"), "go together"),
        ({"name": "r"}, "effect: This field is required"),
    ],
)
def test_a_faulty_policy_is_refused_and_the_old_one_stays(rules, agent, rule, complaint):
    rules(deny())

    with pytest.raises(CommandError) as refusal:
        rules(allow("first"), rule)

    assert complaint in str(refusal.value)
    assert refund(agent, 5)["state"] == "rejected"


def test_apply_versions_the_policy_and_warns_of_routes_that_too_few_could_fill(rules, apply):
    cast.person("bo", "finance", "security")
    both = ask(approvers={"finance": 1, "security": 1})

    assert "needs 2 different people" in rules(both)
    assert "Nothing to change" in rules(both) + apply({"roles": []})
    assert "changed policy: version 2" in rules(deny())


@pytest.mark.parametrize("guard", ["requires_approval", "budget"])
def test_an_edit_gets_no_easier_way_through_an_allow_rule_than_a_proposal(rules, agent, reviewer, guard):
    middle = allow(
        when="args.amount > 1000 && args.amount < 5000",
        budget={"sum": "args.amount", "limit": 5000, "per": "1d"},
    )
    rules(middle, TIERS[2], tools=[{"name": "refund", "requires_approval": guard == "requires_approval"}])

    states = [reviewer.approve(refund(agent, 50), arguments={"amount": 4000})["state"] for _ in range(2)]

    assert states == ["approved" if guard == "budget" else "pending", "pending"]


def test_an_edit_meets_its_own_rule_as_that_now_stands(rules, agent, reviewer):
    rules(ask())
    review = refund(agent, 50)
    rules(ask(approvers={"finance": 2}))

    assert reviewer.approve(review, arguments={"amount": 9000})["approvers"] == {"reviewers": 1, "finance": 2}


def test_a_sampled_call_goes_to_the_next_review_rule_past_a_deny(rules, agent):
    rules(allow(sample=1), deny(), ask(approvers={"finance": 2}))

    assert refund(agent, 5)["approvers"] == {"finance": 2}
