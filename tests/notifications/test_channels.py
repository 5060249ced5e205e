import re

import pytest
from standardwebhooks import Webhook

from notifications.models import Delivery, Receiver
from tests.policy.building import ask, refund
from tests.support import cast
from tests.support.endpoint import Raw
from tests.support.mail import body
from tests.workflows.building import gate

NASTY = "<!channel> <@U1> *bold* [x](https://evil.example) <at>All</at>\u202e"


def announced(messages):
    return [found for mail in messages for found in re.findall(r"/review/([0-9a-f-]{36})/", body(mail))]


@pytest.mark.slow
def test_a_flood_during_an_outage_becomes_a_digest_without_repeats_or_settled_items(
    rules, agent, smtp, background, clock
):
    busy = cast.person("busy", "finance", "security")
    cast.person("other", "security")
    rules(ask(approvers={"finance": 1, "security": 1}))
    smtp.stop()
    reviews = [refund(agent, number) for number in range(100)]
    background()
    for review in reviews[::10]:
        busy.reject(review)

    smtp.start()
    clock.advance(minutes=3)
    background()

    assert len(smtp.to("busy")) <= 6
    assert sorted(announced(smtp.to("busy"))) == sorted(r["id"] for n, r in enumerate(reviews) if n % 10)


def test_a_person_can_choose_a_digest_and_urgent_items_still_come_at_once(
    rules, agent, reviewer, smtp, background, clock
):
    rules(ask(when="args.amount == 9", urgent=True))
    reviewer.browser.post("/account/notices/", {"wants_digest": "True", "time_zone": "Asia/Tokyo"})
    calm = [refund(agent, 1), refund(agent, 2)]
    urgent = [refund(agent, 9), refund(agent, 3, timeout_seconds=1800)]

    background()
    assert announced(smtp.messages) == [review["id"] for review in urgent]
    clock.advance(minutes=61)
    background()

    [digest] = smtp.to("rita")[2:]
    assert (digest["Subject"], announced([digest])) == ("2 reviews are waiting", [r["id"] for r in calm])
    assert "JST" in body(digest, "html")


def test_chats_get_a_link_for_their_role_and_no_markup_or_mention(receivers, agent, endpoint, background):
    mine = {"roles": ["reviewers"]}
    receivers(
        slack={"channel": "slack"} | mine,
        teams={"channel": "teams"} | mine,
        fin={"channel": "slack", "roles": ["finance"]},
    )

    review = agent.propose(NASTY, {"token": "hunter2"})
    background()

    [slack], [teams] = endpoint.calls("slack"), endpoint.calls("teams")
    assert re.findall("<[^>]*>", slack.text) == [f"<{review['url']}|Open in Secondkey>"]
    assert [block["text"]["type"] for block in slack.body["blocks"]] == ["plain_text", "plain_text", "mrkdwn"]
    card = teams.body["attachments"][0]["content"]
    assert ({block["type"] for block in card["body"]}, card["actions"][0]["url"]) == (
        {"RichTextBlock"},
        review["url"],
    )
    assert not any(raw in slack.text + teams.text for raw in ["\u202e", "hunter2"])
    assert endpoint.calls("fin") == []


@pytest.mark.parametrize(("has_chat", "mails"), [(True, 0), (False, 1)])
def test_a_step_that_asks_for_slack_falls_back_to_mail_without_one(
    receivers, play, endpoint, mailoutbox, has_chat, mails
):
    receivers(slack={"channel": "slack", "roles": ["reviewers"], "active": has_chat})

    play(gate("a", notification_channel="slack"))

    assert (len(mailoutbox), len(endpoint.calls("slack"))) == (mails, 1 - mails)


def test_a_webhook_is_signed_retried_and_holds_no_secret(
    receivers, rules, agent, reviewer, endpoint, background, clock
):
    receivers(hook={"channel": "webhook", "events": ["review.approved"]})
    rules(tools=[{"name": "pay", "secret_fields": ["pan"]}])
    endpoint.answers["hook"] = iter([Raw(500), {}])
    review = agent.propose("pay", {"pan": "4000-made-up"}, checkpoint="private-state")
    reviewer.approve(review)

    background()
    clock.advance(seconds=3)
    background()

    first, second = endpoint.calls("hook")
    sent = Webhook(Receiver.objects.get().signing_secret).verify(second.text, dict(second.headers))
    assert (sent["type"], sent["data"]["id"], list(sent)) == (
        "review.approved",
        review["id"],
        ["type", "timestamp", "data"],
    )
    assert first.headers["webhook-id"] == second.headers["webhook-id"]
    assert not any(raw in second.text for raw in ["made-up", "private-state"])


def test_run_events_reach_a_webhook_and_a_failed_delivery_can_be_retried(
    receivers, play, reviewer, administrator, endpoint
):
    receivers(hook={"channel": "webhook", "events": ["run.*"]})
    endpoint.answers["hook"] = iter([{}, {}, Raw(410), {}])
    run = play(gate("a"))
    reviewer.approve(run.review("a"))
    run()
    failed = Delivery.objects.get(state="failed")
    assert "410 Gone" in administrator.browser.get("/admin/notifications/delivery/").text

    retry = ("/admin/notifications/delivery/", {"action": "retry", "_selected_action": failed.pk})
    assert "Make these active first: hook" in administrator.browser.post(*retry, follow=True).text
    receivers(hook={"channel": "webhook", "active": True})
    administrator.browser.post(*retry)
    run()

    assert [sent["type"] for sent in endpoint.bodies("hook")] == [
        "run.started",
        "run.waiting",
        *["run.completed"] * 2,
    ]


def test_a_callback_needs_a_public_or_allowed_host(
    define, agent, reviewer, administrator, endpoint, background, settings
):
    url = {"callback_url": f"{endpoint.url}/back"}
    assert (
        "SECONDKEY_OUTBOUND_ALLOW"
        in agent.post("reviews", tool="t", arguments={}, **url).expect(400)["detail"]
    )
    settings.SECONDKEY_OUTBOUND_ALLOW = ["127.0.0.1"]
    define(gate("a"))

    reviewer.reject(agent.propose(**url))
    agent.on_run(agent.start("flow", **url), "cancel")
    background()

    receiver = Receiver.objects.get()
    assert (
        receiver.signing_secret
        in administrator.browser.get(f"/admin/notifications/receiver/{receiver.pk}/change/").text
    )
    sent = [
        Webhook(receiver.signing_secret).verify(each.text, dict(each.headers)) for each in endpoint.received
    ]
    assert [each["type"] for each in sent] == ["review.rejected", "run.cancelled"]

    reviewer.reject(agent.propose("other", **url))
    settings.SECONDKEY_OUTBOUND_ALLOW = []
    background()
    assert len(endpoint.received) == 2


def test_bursts_of_messages_short_deadlines_and_expiries_fold_too(agent, reviewer, smtp, background, clock):
    reviews = [refund(agent, number, timeout_seconds=590) for number in range(20)]
    reviewer.act(reviews[0], "messages", text="Why?")
    for _ in range(20):
        agent.act(reviews[0], "messages", text="Because.")

    for _ in range(40):
        background()
        clock.advance(seconds=21)

    assert len(smtp.to("rita")) <= 7
    assert len(smtp.to("olive")) <= 7
    assert set(announced(smtp.to("olive"))) == set(announced(smtp.to("rita"))) == {r["id"] for r in reviews}


def test_a_secret_that_another_argument_repeats_stays_out_of_notices(
    rules, receivers, agent, endpoint, smtp, background
):
    receivers(hook={"channel": "webhook"})
    rules(tools=[{"name": "pay", "secret_fields": ["pan"]}])

    agent.propose("pay", {"pan": "4000-made-up", "memo": "card 4000-made-up"})
    background()

    assert "made-up" not in endpoint.received[0].text + smtp.messages[0]["Subject"] + body(smtp.messages[0])
