import random
from datetime import timedelta
from decimal import Decimal

import pytest
from django.utils import timezone

from insights import boundaries, suggestions
from reviews.models import PolicyVersion, Review
from reviews.policy import document
from tests.policy.building import ask, deny
from tests.support import commands, histories

PAGE = "/admin/insights/suggestions/"


@pytest.mark.parametrize("seed", range(5))
def test_a_planted_boundary_is_found(seed):
    by_amount = boundaries.find(histories.generate("amount", seed=seed, size=1000))
    by_cause = boundaries.find(histories.generate("cause", seed=seed, size=1000))

    assert by_amount.field == "amount"
    assert 140 < by_amount.span[1] < 165
    assert (by_cause.field, by_cause.values) == ("cause", ["damaged", "duplicate", "late"])


@pytest.mark.parametrize("kind", histories.UNCLEAN)
def test_with_no_clean_boundary_nothing_is_suggested(kind):
    assert [boundaries.find(histories.generate(kind, seed=seed, size=1000)) for seed in range(10)] == [
        None
    ] * 10


def test_a_short_history_suggests_nothing_and_a_spotless_one_stays_within_what_was_seen():
    spotless = [each._replace(objected=False) for each in histories.generate("amount", seed=0, size=300)]

    assert boundaries.find(spotless[:50]) is None
    assert boundaries.find(spotless).span[1] == max(each.arguments["amount"] for each in spotless)


def test_an_administrator_adopts_a_suggestion_and_nothing_adopts_itself(
    rules, agent, administrator, reviewer, monkeypatch
):
    monkeypatch.setattr("insights.suggestions.SAMPLE", 0)
    rules(ask(tools=["refund"], when='args.currency == "EUR"'), deny(tools=["refund"]))
    common = {"tool": "refund", "rule": "large", "agent_name": "support-bot", "decided_by_kind": "person"}
    Review.objects.bulk_create(
        Review(
            arguments=each.arguments,
            state="rejected" if each.objected else "approved",
            expires_at=timezone.now() + timedelta(days=1),
            **common,
        )
        for each in histories.generate("amount", seed=1, size=600)
    )

    def verdict(amount, currency="EUR"):
        return agent.propose("refund", {"amount": amount, "currency": currency})["state"]

    [suggestion] = administrator.browser.get(PAGE).context["suggestions"]
    assert suggestion.rule["name"] in commands.run("policy", "suggest")
    assert {"budget", "expires"} <= suggestion.rule.keys()
    form = {"rule": suggestion.as_json, "before": suggestion.before, "based_on": 1}
    assert reviewer.browser.post(PAGE, form).status_code == 403
    assert (PolicyVersion.objects.count(), verdict(50)) == (1, "pending")

    administrator.browser.post(PAGE, form)

    assert [verdict(50), verdict(500), verdict(-1), verdict(50, "USD")] == [
        "approved",
        "pending",
        "pending",
        "rejected",
    ]
    assert administrator.browser.get(PAGE).context["suggestions"] == []


@pytest.mark.parametrize(
    ("is_fine", "condition"),
    [
        (lambda call, order: call["amount"] <= order["paid"], "args.amount <= facts.order.paid &&"),
        (
            lambda call, order: call["amount"] <= order["paid"] - order["refunded"],
            "args.amount <= facts.order.paid - facts.order.refunded &&",
        ),
        (lambda call, order: call["user_id"] == order["user_id"], "args.user_id == facts.order.user_id"),
        (lambda call, order: order["status"] == "lost", 'facts.order.status in ["lost"]'),
        (lambda call, order: order["pin"] == "a", None),
        (lambda call, order: call["order_id"] % 4, None),
    ],
)
def test_a_suggestion_can_read_facts_and_compare_an_argument_with_them(rules, is_fine, condition):
    rules(ask(tools=["refund"]), tools=[{"name": "refund", "secret_fields": ["facts.order.pin"]}])
    rng, reviews = random.Random(1), []
    common = {"tool": "refund", "rule": "large", "agent_name": "support-bot", "decided_by_kind": "person"}
    for number in range(600):
        paid = Decimal(f"{rng.lognormvariate(4.5, 1):.2f}")
        order = {"paid": paid, "refunded": rng.choice([0, 0, round(paid / 2, 2)]), "user_id": f"u{number}"}
        order |= {"status": rng.choice(["lost", "delivered"]), "pin": rng.choice("ab")}
        amount = round(paid * rng.randint(10, 130) / 100, 2)
        call = {"order_id": number, "amount": amount, "user_id": f"u{number + (rng.random() < 0.3)}"}
        state = "approved" if is_fine(call, order) else "rejected"
        reviews.append(
            Review(arguments=call, facts={"order": order}, state=state, expires_at=timezone.now(), **common)
        )
    Review.objects.bulk_create(reviews)

    found = list(suggestions.suggest())

    assert [each.condition[: len(condition or "")] for each in found] == ([condition] if condition else [])
    assert all(document.read({"rules": [each.rule]}) for each in found)
