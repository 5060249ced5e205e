"""Tests, replays and the admin's editor."""

import pytest
from django.core.management import CommandError
from hypothesis import given

from core import documents, exactjson
from reviews.models import PolicyVersion
from tests.core.test_exactjson import spelled
from tests.policy.building import allow, deny, refund
from tests.support import commands

PAGE = "/admin/reviews/policyversion/"
DRAFT = """\
policy:
  rules:
    - {name: small, effect: allow, when: args.amount < 100, budget: {count: 4, per: 1d}}
  tests:
    - {name: a small one, tool: refund, arguments: {amount: 5}, expect: allow, rule: small}
    - {name: a large one, tool: refund, arguments: {amount: 500}, expect: review}
"""


@pytest.fixture
def draft(tmp_path):
    (tmp_path / "draft.yaml").write_text(DRAFT)
    return tmp_path / "draft.yaml"


@pytest.fixture
def history(agent, reviewer):
    reviewer.approve(refund(agent, 10))
    reviewer.reject(refund(agent, 20))
    reviewer.approve(refund(agent, 30), arguments={"amount": 500})
    for amount in (40, 50, 500):
        reviewer.approve(refund(agent, amount))


def test_policy_test_runs_the_cases_and_a_failing_policy_is_not_applied(draft, apply):
    assert commands.run("policy", "test", draft) == "2 passed, 0 failed\n"

    draft.write_text(DRAFT.replace("< 100", "< 1000"))

    with pytest.raises(CommandError, match="1 passed, 1 failed"):
        commands.run("policy", "test", draft)
    with pytest.raises(CommandError, match="a large one: expected review, got allow"):
        apply(draft.read_text())


def test_replay_says_what_a_draft_saves_and_what_it_would_have_let_through(history, draft):
    said = commands.run("policy", "replay", draft)

    assert "On 6 past calls, this draft saves 4 reviews; would have allowed 1 that people rejected" in said
    assert "1 that people changed" in said
    assert "amount 20" in said
    assert "Replayed 6 of 6" in said
    assert not PolicyVersion.objects.exists()


def test_the_admin_replays_a_draft_without_saving_it(history, administrator, reviewer, monkeypatch):
    form = {"document": documents.to_yaml(documents.parse(DRAFT)["policy"]), "based_on": 0}
    assert reviewer.browser.post("/admin/insights/replay/", form).status_code == 403

    assert "saves 4 reviews" in administrator.browser.post("/admin/insights/replay/", form).text
    monkeypatch.setattr("insights.pages.LAST_CALLS", 2)
    assert "On the last 2 calls" in administrator.browser.post("/admin/insights/replay/", form).text
    assert not PolicyVersion.objects.exists()


def test_the_admin_saves_versions_and_loses_neither_a_draft_nor_a_colleagues_change(
    administrator, reviewer, agent
):
    def save(rule, based_on, person=administrator):
        return person.browser.post(
            PAGE, {"document": exactjson.dumps({"rules": [rule]}), "based_on": based_on}
        )

    assert save(allow(), 0, reviewer).status_code == 403
    assert "undeclared reference" in save(allow(when="oops"), 0).text
    assert save(deny(), 0).status_code == 302
    late = save(allow("my-late-rule"), 0).text

    assert "changed meanwhile" in late
    assert "my-late-rule" in late
    assert refund(agent, 5)["state"] == "rejected"
    assert documents.parse(commands.run("policy", "show")) == {"policy": {"rules": [deny()]}}


@given(spelled)
def test_what_the_editor_shows_reads_back_the_same(text):
    value = {"v": exactjson.parse(text), "tricky": ["1e3", "007", "no", "NULL", "<<", "a: b"], "<<": 1}

    assert exactjson.dumps(documents.parse(documents.to_yaml(value))) == exactjson.dumps(value)
