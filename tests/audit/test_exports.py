import json

import pytest
from django.core.management import CommandError

from tests.facts.conftest import shop  # noqa: F401
from tests.policy.building import refund
from tests.support import commands
from tests.support.pages import field_errors


def rows(text):
    return [json.loads(line) for line in text.split("\n")[:-1]]


@pytest.fixture
def days(agent, reviewer, clock):
    """Three days, with a review on each, whose tool is named after it."""
    dates = []
    for tool in ("first", "second", "third"):
        clock.advance(days=1)
        reviewer.reject(agent.propose(tool)).expect(200)
        dates.append(clock.now().date())
    return dates


def test_a_period_includes_both_of_its_days(days):
    def tools(*period):
        decided = [row["tool"] for row in rows(commands.run("export", "decisions", *period))]
        events = rows(commands.run("audit", "export", *period))
        assert decided == [each["data"]["tool"] for each in events if each["type"] == "review.created"]
        return decided

    assert tools() == ["first", "second", "third"]
    assert tools("--since", days[1]) == ["second", "third"]
    assert tools("--until", days[1]) == ["first", "second"]
    assert tools("--since", days[1], "--until", days[1]) == ["second"]
    assert len(rows(commands.run("audit", "export", "--format", "chain", "--until", "2001-01-01"))) == 0


@pytest.mark.parametrize("command", [("audit", "export"), ("export", "decisions")])
def test_a_wrong_period_is_refused(db, command):
    with pytest.raises(CommandError, match="--until: Give a day"):
        commands.run(*command, "--until", "31/03/2026")
    with pytest.raises(CommandError, match="ends before it begins"):
        commands.run(*command, "--since", "2026-04-01", "--until", "2026-03-31")


def test_a_decision_has_what_was_proposed_changed_and_said(shop, agent, reviewer, monkeypatch):  # noqa: F811
    monkeypatch.setattr("reviews.records.decisions.BATCH", 2)
    shop.open()
    for amount in (50, 60, 70):
        review = refund(agent, amount, checkpoint="private", reasoning="Line\u2028break")
        reviewer.approve(review, arguments={"order_id": "A-1", "amount": 5}, reason="Less").expect(200)
    refund(agent, 80)

    text = commands.run("export", "decisions")

    first, *_ = decided = rows(text)
    assert [each["original_arguments"]["amount"] for each in decided] == [50, 60, 70]
    assert (first["arguments"]["amount"], first["reason"], first["votes"][0]["by"]) == (5, "Less", "rita")
    assert first["policy_version"] == 1
    assert '"paid":84.20' in text
    assert "private" not in text
    assert len(text.splitlines()) == 3


def test_an_auditor_downloads_the_same_from_the_pages(days, auditor, reviewer):
    period = {"since": days[1], "until": days[1]}

    def download(what):
        return (
            auditor.browser.get("/admin/exports/", period | {"what": what}, follow=True).getvalue().decode()
        )

    options = ["--since", days[1], "--until", days[1]]
    assert download("decisions") == commands.run("export", "decisions", *options)
    assert download("jsonl") == commands.run("audit", "export", *options)
    assert download("csv") == commands.run("audit", "export", "--format", "csv", *options)
    assert reviewer.browser.get("/admin/exports/?what=decisions").status_code == 403
    swapped = auditor.browser.get("/admin/exports/", {"since": days[2], "until": days[0], "what": "csv"})
    assert field_errors(swapped) == ["The period ends before it begins."]
