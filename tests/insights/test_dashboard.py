from datetime import timedelta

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
