import pytest
from django.db import connection
from django.test import Client
from django.utils import timezone

from operations import recovery
from slack_app import spool
from slack_app.models import Click
from tests.policy.building import ask
from tests.slack.stand_in import signed
from tests.support import commands


@pytest.mark.parametrize("how", [{"secret": "another"}, {"age": 301}, {"age": -400}])
def test_a_wrongly_signed_or_old_request_is_refused(slack, propose, deliver, how):
    propose()

    assert deliver(slack.click("rita", slack.messages[0], "approve"), **how).status_code == 401
    assert not Click.objects.exists()


def test_malformed_requests_are_refused_plainly(slack, propose, deliver):
    propose()
    click = slack.click("rita", slack.messages[0], "approve")
    body, headers = signed(click)
    kind = headers.pop("Content-Type")

    for odd in ({}, headers | {"X-Slack-Signature": "é"}, headers | {"X-Slack-Request-Timestamp": "9" * 400}):
        assert Client().post("/slack/interactions", body, kind, headers=odd).status_code == 401
    for payload in ([], {}, click | {"actions": []}, click | {"user": {"id": "U\0"}}, click | {"team": None}):
        assert deliver(payload).status_code == 400
    assert deliver({"type": "view_closed"}).status_code == 200
    assert not Click.objects.exists()


def test_without_a_signing_secret_nothing_is_taken_over_http(slack, propose, deliver, settings):
    propose()
    settings.SECONDKEY_SLACK_SIGNING_SECRET = ""

    assert deliver(slack.click("rita", slack.messages[0], "approve"), secret="").status_code == 404


def test_retries_and_double_clicks_count_once(slack, rules, colleague, propose, deliver, agent, background):
    rules(ask(approvers={"reviewers": 2}))
    review = propose()
    first, second = (slack.click("rita", slack.sent_to("rita")[0], "approve") for _ in range(2))

    assert [deliver(each).status_code for each in (first, first, second)] == [200] * 3
    background()

    assert agent.events(review) == ["review.created", "review.voted"]
    assert slack.told("rita") == []


def test_a_click_whose_worker_died_after_the_vote_does_not_cancel_an_undo(
    slack, rules, propose, press, reviewer, agent, background
):
    rules(ask(undo="1m"))
    review = propose()
    press("rita", "approve")
    reviewer.act(review, "undo").expect(200)

    Click.objects.update(is_handled=False, due_at=timezone.now())
    background()

    assert agent.events(review)[-1] == "review.undone"


def test_a_click_that_had_to_wait_does_not_cancel_a_later_undo(
    slack, rules, propose, deliver, reviewer, agent, background
):
    rules(ask(undo="1m"))
    review = propose()
    deliver(slack.click("rita", slack.messages[0], "approve"))

    reviewer.approve(review).expect(200)
    reviewer.act(review, "undo").expect(200)
    background()

    assert agent.events(review)[-1] == "review.undone"


@pytest.mark.parametrize("failure", [429, 500, "invalid_auth"])
def test_messages_and_votes_outlast_an_outage(slack, propose, press, agent, clock, background, failure):
    slack.failing["*"] = failure
    review = propose()
    slack.failing.clear()
    clock.advance(seconds=31)
    background()
    [message] = slack.messages

    slack.failing["*"] = failure
    press("rita", "approve")
    assert agent.get(review)["state"] == "approved"

    slack.failing.clear()
    clock.advance(seconds=31)
    background()
    assert "Approved by rita" in message.words


def test_a_click_waits_for_slack_if_the_link_was_not_confirmed_lately(
    slack, propose, press, agent, clock, background
):
    review = propose()
    clock.advance(hours=2)
    slack.failing["*"] = 503
    press("rita", "approve")
    assert agent.get(review)["state"] == "pending"

    slack.failing.clear()
    clock.advance(seconds=3)
    background()

    assert agent.get(review)["state"] == "approved"


def test_slack_is_left_alone_for_as_long_as_it_asks(slack, propose, clock, background):
    slack.failing["chat.postMessage"] = 429
    propose()
    slack.failing.clear()
    propose()

    clock.advance(seconds=20)
    background()
    assert slack.calls.count("chat.postMessage") == 1
    clock.advance(seconds=11)
    background()
    assert len(slack.messages) == 2


def test_a_form_that_comes_too_late_is_explained(slack, propose, deliver, clock, background):
    propose()
    deliver(slack.click("rita", slack.messages[0], "edit"))

    clock.advance(seconds=4)
    background()

    assert "Press again" in slack.told("rita")[0]


def test_a_restore_drops_the_clicks_that_were_waiting(slack, propose, deliver, agent, background):
    review = propose()
    deliver(slack.click("rita", slack.messages[0], "approve"))

    recovery.mark_open_work_unknown(timezone.now())
    background()

    assert agent.get(review)["state"] == "pending"


@pytest.mark.parametrize("is_decided", [False, True])
def test_a_copy_whose_reply_was_lost_counts_once_and_is_emptied_at_its_first_click(
    slack, propose, press, agent, reviewer, clock, background, is_decided
):
    slack.loses_replies = True
    review = propose()
    slack.loses_replies, [stray] = False, slack.messages
    if is_decided:
        reviewer.reject(review).expect(200)
    clock.advance(seconds=3)
    background()

    press("rita", "approve", stray)

    assert agent.events(review)[1:] == ["review.rejected" if is_decided else "review.approved"]
    assert ("not kept up to date" in stray.words, "A-1" in stray.words, stray.buttons) == (True, False, {})
    assert ["Approved by rita" in each.words for each in slack.messages[1:]] == [True] * (not is_decided)


@pytest.fixture
def spooled(slack, propose, press, deliver, settings, tmp_path, monkeypatch):
    """A form was submitted while SQLite was locked."""
    if connection.vendor != "sqlite":
        pytest.skip("Only SQLite has one lock for all writers.")
    settings.SECONDKEY_HOME = tmp_path
    review = propose("refund", {"customer": "Okafor"})
    press("rita", "give_reason")
    monkeypatch.setattr(spool, "_insert_in_time", lambda click: False)
    form = slack.submission("rita", slack.views[0], {"Reason": "Okafor was paid."})
    assert [deliver(form).status_code for _ in range(2)] == [200, 200]
    return review


def test_a_click_in_a_file_is_private_and_counts_once(spooled, slack, agent, background):
    assert {file.stat().st_mode & 0o777 for file in spool.waiting()} == {0o600}

    background()

    assert (agent.get(spooled)["state"], spool.waiting(), slack.told("rita")) == ("rejected", [], [])
    assert Click.objects.filter(action="give_reason").count() == 2  # The button, and its form.


def test_an_erasure_reaches_a_click_in_a_file(spooled, reviewer):
    reviewer.reject(spooled).expect(200)

    commands.run("erase", "--matching", "Okafor")

    assert spool.waiting() == []


def test_a_restore_drops_a_click_in_a_file(spooled, agent, background):
    recovery.mark_open_work_unknown(timezone.now())
    background()

    assert agent.get(spooled)["state"] == "pending"
