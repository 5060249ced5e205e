from decimal import Decimal

import pytest
from django.core.management import CommandError

from tests.facts.conftest import within_paid
from tests.policy.building import allow, ask, deny, refund
from tests.support import cast, commands
from tests.support.endpoint import Raw

FRAUD = "facts.order.status == 'fraud'"


@pytest.mark.parametrize(
    ("policy", "amount", "state", "rule"),
    [
        ([within_paid], 5, "pending", "default"),
        ([allow()], 5, "pending", "default"),
        ([deny(when=FRAUD), allow()], 5, "pending", "default"),
        ([deny(when=f"{FRAUD} || args.amount > 100"), allow()], 500, "rejected", "never"),
        ([ask(when=FRAUD), allow()], 5, "pending", "large"),
        ([ask(when=FRAUD), deny(when="args.amount > 100")], 5, "pending", "large"),
        ([ask(when=FRAUD), deny(when="args.amount > 100")], 500, "rejected", "never"),
        ([ask(when=FRAUD), ask("refunds"), deny()], 5, "pending", "large"),
        ([deny(when="args.amout > 100"), allow()], 5, "rejected", "never"),
    ],
)
def test_how_rules_treat_a_missing_fact(shop, agent, policy, amount, state, rule):
    shop.open(*policy)
    shop.answer(Raw(503))

    review = refund(agent, amount)

    assert (review["state"], review["rule"]) == (state, rule)


def test_a_deny_rule_on_a_fact_that_the_tool_lacks_lets_nothing_through(shop, agent):
    shop.open(deny(when="facts.ordr.status == 'fraud'"), allow())

    assert refund(agent, 5)["state"] == "pending"


def test_with_a_fact_missing_no_grant_or_timeout_approves_and_no_budget_is_spent(
    shop, agent, reviewer, clock
):
    budget = {"count": 1, "per": "1d"}
    shop.open(allow(when="args.amount < 2", budget=budget), ask(timeout="1m", on_timeout="approve"))
    reviewer.approve(refund(agent, 5, run_id="r"), auto_approve="run").expect(200)
    assert refund(agent, 6, run_id="r")["decided_by_kind"] == "grant"
    shop.answer(Raw(503))

    held = [refund(agent, 7, run_id="r"), refund(agent, 1)]
    clock.advance(seconds=61)
    shop.set()

    assert [agent.get(review)["state"] for review in held] == ["expired", "expired"]
    assert refund(agent, 1)["state"] == "approved"


def test_a_budget_reads_facts(shop, agent):
    shop.open(
        allow(
            budget={
                "sum": "facts.order.paid - 84",
                "limit": Decimal("0.4"),
                "per": "1d",
                "by": "facts.order.status",
            }
        )
    )
    shop.set("A-2", status="lost")

    states = [refund(agent, 1, order)["state"] for order in ("A-1", "A-1", "A-1", "A-2")]

    assert states == ["approved", "approved", "pending", "approved"]


def test_a_policy_s_test_case_gives_facts(shop):
    case = {"tool": "refund", "arguments": {"amount": 50}, "expect": "allow"}
    known = case | {"facts": {"order": {"paid": Decimal("84.20"), "refunded": 0, "status": "paid"}}}

    shop.open(deny(when=FRAUD), within_paid, policy={"tests": [known, case | {"expect": "review"}]})
    with pytest.raises(CommandError, match='The fact "order" is missing'):
        shop.open(within_paid, policy={"tests": [case]})


def test_judging_again_uses_the_stored_facts(shop, agent):
    shop.open(within_paid)
    allowed, pending = refund(agent, 5), refund(agent, 500)
    shop.set(paid=0)

    shop.open(deny(when="args.amount > facts.order.paid"), within_paid)

    assert agent.get(allowed)["execution"]["state"] == "unclaimed"
    assert agent.get(pending)["state"] == "rejected"
    assert len(shop.asked) == 2


def test_a_new_fact_voids_only_an_automatic_approval_that_a_rule_on_it_concerns(rules, shop, agent):
    rules(allow())
    review = refund(agent, 5)

    shop.open(allow())
    assert agent.get(review)["execution"]["state"] == "unclaimed"
    shop.open(deny(when=FRAUD), allow())
    assert agent.get(review)["execution"]["void_reason"] == "policy_changed"


def test_an_edit_fetches_the_facts_again_and_is_judged_by_them(shop, agent, reviewer):
    shop.open(deny(when=FRAUD))
    shop.set("A-2", paid=10, refunded=1)
    shop.set("A-3", status="fraud")
    review = refund(agent, 5)

    refused = reviewer.approve(review, arguments={"order_id": "A-3", "amount": 5})
    edited = reviewer.approve(review, arguments={"order_id": "A-2", "amount": 5}).expect(200)

    assert (refused.status_code, refused["code"]) == (400, "edit_denied")
    assert (edited["state"], edited["facts"]["order"]["paid"]) == ("approved", 10)
    assert agent.claim(edited).status_code == 200


@pytest.mark.parametrize("answer", [{"paid": 84, "refunded": 84, "status": "delivered"}, Raw(503)])
def test_an_edit_does_not_approve_facts_that_its_editor_has_not_seen(shop, agent, reviewer, answer):
    shop.open()
    review = refund(agent, 50)
    shop.answer(answer)

    reply = reviewer.approve(review, arguments={"order_id": "A-1", "amount": 40})

    now = reviewer.get(review)
    assert (reply.status_code, reply["code"]) == (409, "facts_changed")
    assert (now["state"], now["arguments"]["amount"], now["votes"]) == ("pending", 40, [])
    assert reviewer.approve(now)["state"] == "approved"


def test_an_outage_does_not_take_an_edit_past_a_deny_rule_unseen(shop, agent, reviewer):
    shop.open(deny(when="args.amount > facts.order.paid"), facts={"order": {"http": shop.source["http"]}})
    review = refund(agent, 50)
    shop.answer(Raw(503))

    reply = reviewer.approve(review, arguments={"order_id": "A-1", "amount": 5000})

    assert (reply.status_code, agent.get(review)["state"]) == (409, "pending")


def test_a_refresh_voids_votes_only_if_a_watched_fact_has_changed(shop, agent, reviewer, colleague):
    shop.open(ask(approvers={"reviewers": 2}))
    review = refund(agent, 50)
    reviewer.approve(review).expect(200)

    same = colleague.act(review, "refresh").expect(200)
    shop.set(note="Ring once")
    noted = colleague.act(review, "refresh").expect(200)
    shop.set(refunded=50)
    changed = colleague.act(review, "refresh").expect(200)

    assert same["payload_hash"] == review["payload_hash"] != noted["payload_hash"] != changed["payload_hash"]
    assert [(each["version"], each["votes"][0]["void"]) for each in (noted, changed)] == [
        (1, False),
        (2, True),
    ]
    assert colleague.approve(noted)["code"] == "stale_payload"
    assert colleague.approve(changed)["state"] == "pending"


def test_a_refresh_can_only_tighten(shop, agent, reviewer):
    cast.person("fay", "finance")
    shop.open(deny(when=FRAUD), within_paid, ask(when="facts.order.refunded > 0", approvers={"finance": 1}))
    review = refund(agent, 100)

    def after(**changes):
        shop.set(**changes)
        now = reviewer.act(review, "refresh").expect(200)
        return now["state"], now["approvers"]

    assert after(paid=200) == ("pending", {"reviewers": 1})
    assert after(refunded=1) == ("pending", {"reviewers": 1, "finance": 1})
    assert after(status="fraud")[0] == "rejected"


def test_a_refresh_fills_a_gap_and_never_makes_one(shop, agent, reviewer):
    shop.open(within_paid)
    shop.answer(Raw(503))
    review = refund(agent, 5)
    shop.set()

    filled = reviewer.act(review, "refresh").expect(200)
    shop.answer(Raw(503))
    failed = reviewer.act(review, "refresh")

    assert (filled["state"], filled["fact_errors"]) == ("pending", {})
    assert "missing" not in filled["rule_reason"]
    assert (failed.status_code, reviewer.get(review)["facts"]) == (503, filled["facts"])


def test_replay_uses_the_facts_that_each_call_was_proposed_with(shop, agent, reviewer, tmp_path):
    shop.open()
    shop.set("A-2", paid=1)
    reviewer.approve(refund(agent, 50)).expect(200)
    reviewer.approve(refund(agent, 60), arguments={"order_id": "A-2", "amount": 1}).expect(200)
    reviewer.reject(refund(agent, 500)).expect(200)
    shop.answer(Raw(503))
    reviewer.reject(refund(agent, 7)).expect(200)
    draft = tmp_path / "policy.yaml"
    draft.write_text(
        f"rules: [{{name: a, effect: allow, when: 'args.amount < 10 || {within_paid['when']}'}}]"
    )

    report = commands.run("policy", "replay", draft)

    assert "saves 2 reviews; would have allowed 1 that people changed" in report
    assert "people rejected" not in report


def test_a_rule_on_an_undeclared_fact_gets_a_warning(shop):
    said = shop.open(deny(tools=["refund"], when="facts.ordr.status == 'fraud'"))

    assert '"refund" declares no fact "ordr". Did you mean "order"?' in said
