from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core import exactjson, schemas
from insights import rollout as rollouts
from insights.drafted_schemas import Draft
from insights.replay import replay
from reviews.policy import versions
from tests.observations.test_recording import BUDGET, observe, refund
from tests.policy.building import allow, ask, deny
from tests.support import commands

PAGE = "/admin/insights/rollout/"
RULES = [
    allow("typo", when="args.amuont < 1"),
    deny(when="args.amount > 1000"),
    allow(when="args.amount < 10", sample=Decimal("0.5")),
    ask(approvers={"finance": 2}),
]


@pytest.fixture
def observed(agent, rules, clock):
    """Over two days, and before there was any rule."""
    observe(agent, refund(1), refund(50), refund(60))
    clock.advance(days=2)
    observe(agent, refund(2), refund(70), refund(5000))
    rules(*RULES)


def test_the_page_judges_observed_calls_under_todays_policy(observed, administrator):
    page = administrator.browser.get(PAGE)

    found = page.context["rollout"]
    assert found.tools["refund"].would == {"allow": 2, "review": 3, "deny": 1}
    assert [(load.role, round(load.a_day, 2)) for load in found.loads] == [("finance", 2)]
    assert [(each.rule, each.calls) for each in found.denials.values()] == [("never", 1)]
    assert [(each.rule, each.calls) for each in found.errors.values()] == [("typo", 6)]
    assert "amuont" in page.text


def test_reviews_a_day_are_scaled_up_when_not_every_call_is_judged(observed, administrator, monkeypatch):
    monkeypatch.setattr(rollouts, "LAST_CALLS", 3)

    page = administrator.browser.get(PAGE)

    assert "Only the last 3 calls" in page.text
    assert round(page.context["rollout"].reviews_a_day, 2) == 1.5


def test_the_page_is_for_administrators_and_says_how_to_begin(administrator, reviewer):
    assert "Gate(observe=True)" in administrator.browser.get(PAGE).text
    assert reviewer.browser.get(PAGE).status_code == 403


def test_a_drafted_schema_can_be_applied_and_fits_the_calls(agent, administrator, apply):
    mail = {"to": ["a@example.com"], "cc": None}
    observe(agent, *({"tool": "mail", "arguments": each} for each in (mail, mail | {"cc": "b", "n": 1})))

    apply(administrator.browser.get(PAGE).context["rollout"].tools["mail"].as_yaml)

    assert administrator.browser.get(PAGE).context["rollout"].denials == {}
    replies = [agent.post("reviews", tool="mail", arguments=each) for each in (mail, {}, mail | {"bcc": "x"})]
    assert [each.status_code for each in replies] == [201, 400, 400]


def test_the_draft_for_a_tool_that_never_had_an_argument_refuses_one(agent, administrator, apply):
    observe(agent, {"tool": "ping", "arguments": {}})

    apply(administrator.browser.get(PAGE).context["rollout"].tools["ping"].as_yaml)

    assert [agent.post("reviews", tool="ping", arguments=each).status_code for each in ({}, {"a": 1})] == [
        201,
        400,
    ]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.just("text"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=8,
)


@given(st.lists(VALUES, min_size=1, max_size=4))
def test_a_draft_fits_all_its_examples(examples):
    draft = Draft()
    for example in examples:
        draft.add(example)

    assert schemas.faults(examples, {"items": draft.schema()}) == []


def test_neither_the_page_nor_a_replay_shows_a_secret_or_markup(agent, administrator, rules, tmp_path):
    arguments = {"card": "4111-x", "vault": {"hidden-key": 1}, "<b>": 1}
    observe(agent, {"tool": "<i>pay", "arguments": arguments})
    rule = deny(when="int(args.card) > 1")
    rules(rule, tools=[{"name": "<i>pay", "secret_fields": ["card", "vault"]}])
    (file := tmp_path / "draft.json").write_text(exactjson.dumps({"rules": [rule]}))

    page, said = administrator.browser.get(PAGE).text, commands.run("policy", "replay", file)

    assert "would have denied 1 that ran without asking" in said
    assert [text for text in ("4111-x", "hidden-key") if text in page + said] == []
    assert [text for text in ("<b>", "<i>pay") if text in page] == []


def test_a_replay_takes_reviews_and_observations_in_time_order(agent, rules, clock):
    observe(agent, refund(60))
    clock.advance(seconds=1)
    agent.propose("refund", {"amount": 60})
    clock.advance(seconds=1)
    observe(agent, refund(60))
    draft = versions.check({"rules": [allow(budget=BUDGET)]})

    whole, last = replay(draft), replay(draft, last=2)

    assert [(each.total, each.saved, each.is_partial) for each in (whole, last)] == [
        (3, 0, False),
        (2, 1, True),
    ]
    assert list(map(str, whole.findings)) == ["would have asked people about 1 that ran without asking"]
