"""Who may read facts, and text that was made from them."""

import json
from datetime import timedelta

import pytest
from django.core import mail

from audit.actors import SYSTEM
from audit.models import Event
from operations import retention
from reviews.models import Review
from tests.facts.test_watching import STEP
from tests.policy.building import allow, ask, deny, refund
from tests.support import cast, commands
from tests.support.endpoint import Raw

MARK = "zanzibar"
QUOTING = "{'a': true}[facts.order.note]"  # Its error quotes the note.
SUMMARY = "Refund {{args.amount}} on {{order_id}}: {{facts.order.note}}"


@pytest.fixture
def requester(db):
    return cast.person("sam", "reviewers")


@pytest.mark.parametrize(
    "rule", [ask(when=QUOTING), deny(when=QUOTING), allow(when=QUOTING)], ids=["review", "deny", "allow"]
)
def test_neither_facts_nor_text_made_from_them_reach_anyone_else(
    shop, apply, agent, owner, requester, administrator, play, background, settings, rule
):
    settings.SECONDKEY_OUTBOUND_ALLOW = ["127.0.0.1"]
    receivers = [{"name": "hook", "channel": "webhook", "url": f"{shop.endpoint.url}/hook"}]
    apply({"receivers": receivers})
    facts = {"order": shop.source, "other": {"http": {"url": f"{shop.endpoint.url}/other"}}}
    shop.open(rule, summary=SUMMARY, facts=facts, runs=shop.endpoint.runs("refund"))
    shop.set(note=MARK)
    shop.endpoint.answers["other"] = Raw(500, MARK.encode())

    review = refund(agent, 5, on_behalf_of="sam", callback_url=f"{shop.endpoint.url}/callback")
    run = play(STEP, on_behalf_of="sam")
    path = f"reviews/{review['id']}"
    paths = [path, f"{path}/events", f"reviews/{run()['steps']['pay']['review_id']}", "reviews"]
    pages = [review["url"], "/account/requests/", "/admin/reviews/review/", f"/admin/workflows/run/{run.id}/"]
    seen = [review, run(), requester.read(f"runs/{run.id}"), list(Event.objects.values_list("data", "text"))]
    seen += [reader.read(each) for reader in (agent, requester, owner) for each in paths]
    seen += [reader.browser.get(each, follow=True).content for reader in (requester, owner) for each in pages]
    agent.act(review, "cancel")
    background()
    seen += [
        [each.text for each in shop.endpoint.received],
        [each.message().as_string() for each in mail.outbox],
    ]

    assert MARK not in str(seen)
    assert shop.endpoint.calls("hook")
    assert not {"facts", "fact_errors"} & (review.keys() | requester.get(review).keys())
    assert not requester.browser.get(f"/admin/reviews/review/?q={MARK}").context["cl"].result_list
    shown = administrator.get(review)
    assert shown["summary"] == f"Refund 5 on A-1: {MARK}"
    assert MARK in shown["rule_reason"]
    assert shown["fact_errors"] == {"other": f"The reply was HTTP 500: {MARK}"}
    assert len(administrator.browser.get(f"/admin/reviews/review/?q={MARK}").context["cl"].result_list) == 2


def test_an_approver_reads_them_on_every_page_and_can_search_the_inbox(shop, agent, reviewer, requester):
    shop.open(ask(when=QUOTING), summary=SUMMARY)
    shop.set(note=f"<b>{MARK}")
    review = refund(agent, 5, on_behalf_of="sam")

    page = reviewer.browser.get(review["url"]).content.decode()

    assert MARK in reviewer.get(review)["rule_error"]
    assert all(
        text in page
        for text in ["What the server knows", "84.20", "Watched", "from <bdi>127.0.0.1", "Refresh"]
    )
    assert f"<b>{MARK}" not in page
    for path in (f"/admin/?q={MARK}", "/admin/reviews/review/"):
        assert f"A-1: &lt;b&gt;{MARK}" in reviewer.browser.get(path).content.decode()
    assert [each.act(review, "refresh").status_code for each in (agent, requester)] == [403, 403]


def test_the_page_s_refresh_keeps_what_was_typed(shop, agent, reviewer):
    shop.open()
    review = refund(agent, 5)
    shop.set(status="returned")

    form = {"refresh": "", "payload_hash": review["payload_hash"], "reason": "Half a thought"}
    page = reviewer.browser.post(review["url"], form).content.decode()

    assert all(text in page for text in ["Half a thought", "returned", "Earlier votes no longer count"])


def test_deciding_together_shows_the_facts_and_leaves_out_a_call_that_lacks_one(shop, agent, reviewer):
    shop.open()
    shop.endpoint.answers["orders/A-2"] = Raw(404)
    ids = [refund(agent, 5, order)["id"] for order in ("A-1", "A-2")]

    page = reviewer.browser.get("/admin/reviews/review/bulk/", {"id": ids})

    assert page.context["groups"][0].common["known: order"]["status"] == "delivered"
    assert [why for _, why in page.context["left_out"]] == ["A fact is missing, or has changed."]


def test_secrets_are_masked_in_facts_until_they_are_revealed(shop, agent, reviewer):
    shop.open(summary=SUMMARY + " {{facts.order.iban}}", secret_fields=["card", "facts.order.iban"])
    shop.set(note="Paid with 4111-1111", iban="DE02-1203")
    review = agent.propose("refund", {"order_id": "A-1", "amount": 5, "card": "4111-1111"})
    shop.set(note="Paid with 4111-1111", iban="DE02-9999")
    reviewer.act(review, "refresh").expect(200)

    seen = str([reviewer.get(review), reviewer.browser.get(review["url"]).content])

    assert "4111" not in seen
    assert "DE02" not in seen
    assert reviewer.act(review, "reveal")["facts"]["order"]["iban"] == "DE02-9999"


def test_a_secret_fact_is_masked_where_a_fact_an_error_or_the_summary_repeats_it(shop, agent, reviewer):
    facts = {"order": shop.source, "bank": {"http": {"url": shop.endpoint.url + "/{{facts.order.iban}}"}}}
    rule = ask(when="{'a': true}[facts.order.iban]")
    shop.open(rule, summary=SUMMARY, facts=facts, secret_fields=["facts.order.iban"])
    shop.set(note="Paid from DE02-1203", iban="DE02-1203")
    shop.endpoint.answers["DE02-1203"] = Raw(404, b"No account DE02-1203")
    review = refund(agent, 5)

    shown = reviewer.get(review)

    assert "DE02" not in str([shown, reviewer.browser.get(review["url"]).content])
    assert shown["fact_errors"] == {"bank": "The reply was HTTP 404: No account [secret]"}
    assert not reviewer.browser.get("/admin/reviews/review/?q=DE02").context["cl"].result_list


def test_a_replays_error_does_not_quote_a_secret_fact(shop, agent, tmp_path):
    shop.open(secret_fields=["facts.order.note"])
    shop.set(note=MARK)
    refund(agent, 5)
    (draft := tmp_path / "draft.json").write_text(json.dumps({"rules": [ask(when=QUOTING)]}))

    said = commands.run("policy", "replay", draft)

    assert "[secret]" in said
    assert MARK not in said


def test_retention_removes_them(shop, agent, reviewer, clock):
    shop.open(ask(when=QUOTING), summary=SUMMARY)
    shop.set(note=MARK)
    review = refund(agent, 5)
    reviewer.approve(review, arguments={"order_id": "A-1", "amount": 4}).expect(200)
    shop.set(note=MARK, refunded=1)
    agent.claim(review).expect(409)

    clock.advance(days=2)
    retention.purge(timedelta(days=1), actor=SYSTEM)

    assert MARK not in str(list(Review.objects.values()))
    assert reviewer.browser.get(review["url"]).status_code == 200
