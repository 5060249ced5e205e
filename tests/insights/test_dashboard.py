from datetime import timedelta

from tests.marketplace.building import decide, submit
from tests.policy.building import allow, ask, refund


def test_the_dashboard_counts_times_and_points_at_rules_that_are_always_approved(
    rules, agent, reviewer, administrator, clock, background, monkeypatch
):
    monkeypatch.setattr("insights.figures.ALWAYS_APPROVED_FROM", 2)
    rules(allow(when="args.amount == 0"), ask("routine", when="args.amount < 3"))
    refund(agent, 0)
    reviews = [refund(agent, amount) for amount in range(1, 6)]
    refund(agent, 9, timeout_seconds=1)
    for review, fields in zip(
        reviews, [{}, {}, {"arguments": {"amount": 8}}, {"decision": "reject"}], strict=False
    ):
        clock.advance(minutes=10)
        reviewer.decide(review, **{"decision": "approve"} | fields).expect(200)
    background()

    page = administrator.browser.get("/admin/insights/dashboard/?days=7")

    found = page.context["figures"]
    assert found.overall.fates == {"automatic": 1, "approved": 2, "edited": 1, "rejected": 1, "expired": 1}
    assert [wait // timedelta(minutes=10) for wait in found.overall.timing] == [2, 4]
    assert dict(found.queue)["15 to 60 minutes"] == 1
    assert [(row.name, row.total) for row in found.by["rule"]] == [
        ("default", 3),
        ("routine", 2),
        ("small", 1),
    ]
    assert "/admin/insights/suggestions/#rule-routine" in page.text
    assert reviewer.browser.get("/admin/insights/dashboard/").status_code == 403


def test_an_empty_dashboard_opens(administrator):
    assert "Nothing was settled" in administrator.browser.get("/admin/insights/dashboard/").text


def test_a_long_history_is_counted_by_a_worker_and_again_while_it_can_change(
    agent, reviewer, administrator, clock, background, monkeypatch
):
    def dashboard():
        return administrator.browser.get("/admin/insights/dashboard/?days=7")

    reviewer.reject(refund(agent, 1)).expect(200)
    reviewer.approve(unclaimed := refund(agent, 2)).expect(200)
    clock.advance(days=2)
    counted_on_the_page = dashboard().context["figures"]
    monkeypatch.setattr("insights.counting.MAX_COUNTED_ON_THE_PAGE", 1)
    assert "leave out 7 of the 7 days" in dashboard().text

    background()
    assert dashboard().context["figures"][:4] == counted_on_the_page[:4]
    assert "Counted " in dashboard().text

    agent.act(unclaimed, "cancel").expect(200)
    clock.advance(minutes=6)
    background()
    assert dashboard().context["figures"].overall.fates == {"rejected": 1}


def test_denials_and_submissions_are_counted_as_what_they_are(
    rules, agent, administrator, submitter, moderator
):
    rules({"name": "never", "tools": ["refund"], "effect": "deny"})
    refund(agent, 1)
    decide(moderator, submit(submitter), "request_changes", reason="Say more.").expect(200)

    page = administrator.browser.get("/admin/insights/dashboard/")

    by = {title: {row.name: row.fates for row in rows} for title, rows in page.context["figures"].by.items()}
    assert by["rule"] == {"never": {"denied": 1}, "(marketplace submission)": {"sent_back": 1}}
    assert by["agent"].keys() == {"support-bot", "(marketplace submission)"}
    assert "100% denied automatically" in page.text
