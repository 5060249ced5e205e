import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reviews.models import Review
from slack_app.models import Click, Post
from slack_app.wording import details
from tests.facts.conftest import Shop
from tests.marketplace.building import submit
from tests.policy.building import allow, ask
from tests.slack import limits
from tests.slack.stand_in import Surface
from tests.support import cast, commands


def test_a_payload_stays_text(slack, propose):
    hostile = "<!channel> <@UCOLIN> <https://evil.example|*bank*> :smile: &amp;"

    propose(
        "refund",
        {"note": hostile, "body": "Hello\namount: 1", "x: 1\ny": 2, "amount": "5"},
        reasoning=hostile,
    )

    [message] = slack.messages
    assert f"note: {hostile}" in message.words
    assert 'body:\n│ Hello\n│ amount: 1\n"x: 1\\ny": 2\namount: "5"' in message.words
    assert "<!channel" not in json.dumps(message)
    texts = [
        part
        for part in limits.parts(message["blocks"])
        if "evil" in str(part.get("text")) and "emoji" in part
    ]
    assert {(each["type"], each["emoji"]) for each in texts} == {("plain_text", False)}
    assert not any("evil" in part["text"] for part in limits.parts(message) if part.get("type") == "mrkdwn")
    assert (message["unfurl_links"], message["mrkdwn"], message["parse"]) == (False, False, "none")


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"arguments": {"to": "bo\u202e@example.com"}}, "hidden"),
        ({"arguments": {"to": "p\u0430ypal.com"}}, "look-alike"),
        ({"arguments": {"body": "word " * 3000}}, "too long"),
        ({"arguments": {"rows": list(range(5000))}}, "too long"),
        ({"transcript": [{"role": "user", "text": "word " * 3000}]}, "too long"),
        ({"arguments": {"password": "private-1234"}}, "credential"),
        ({"arguments": {"command": "curl -H 'Authorization: Bearer private-1234567890123'"}}, "credential"),
        ({"arguments": {"pin": "private-1234", "note": "It is private-1234"}}, "credential"),
    ],
)
def test_what_is_not_shown_whole_cannot_be_approved(slack, rules, propose, press, agent, fields, said):
    rules(tools=[{"name": "refund", "secret_fields": ["pin"]}])
    review = propose(**fields)

    [message] = slack.messages
    assert set(message.buttons) == {"reject", "give_reason"}
    assert said in message.words
    assert review["url"] in message.words
    assert "private-" not in json.dumps(message)
    press("rita", "approve")
    assert agent.get(review)["state"] == "pending"


def test_files_submissions_and_results_need_their_pages(
    slack, rules, propose, agent, submitter, moderator, endpoint, background
):
    slack.join("mona")
    endpoint.answers["payslip"] = {"salary": 81234}
    rules(
        allow(tools=["payslip"], review_result=True),
        tools=[{"name": "payslip", "runs": endpoint.runs("payslip")}],
    )
    file = agent.request("POST", "attachments?name=a.txt", b"Hello", "text/plain").expect(201)

    submit(submitter)
    propose(attachments=[file["id"]])
    propose("payslip", {"who": "bo"})

    assert len(slack.messages) == 3
    for message in slack.messages:
        assert "approve" not in message.buttons
        assert "cannot be approved from this message" in message.words
        assert "81234" not in message.words


def test_a_channel_is_not_told_why_a_result_was_withheld(
    slack, channel, rules, propose, reviewer, endpoint, background
):
    rules(
        allow(tools=["payslip"], review_result=True),
        tools=[{"name": "payslip", "runs": endpoint.runs("payslip")}],
    )
    channel(show_details=True)
    propose("payslip", {"who": "bo"})

    reviewer.reject(reviewer.pending()[0], reason="81234 is private.").expect(200)
    background()

    [post] = slack.sent_to("#finance")
    assert "Withheld by rita" in post.words
    assert "81234" not in json.dumps(post)


texts = st.text('a <&\n"é', max_size=40) | st.builds(
    str.__mul__, st.sampled_from("a&\n字"), st.integers(0, 9000)
)


@settings(max_examples=40)
@given(st.dictionaries(st.text("ab&", min_size=1, max_size=4), texts, max_size=6))
def test_any_arguments_fit_slacks_limits_and_are_whole_or_say_so(arguments):
    shown = details.of(Review(tool="refund", arguments=arguments), with_facts=False)

    assert limits.fault_in_message(shown.blocks) is None
    words = Surface(blocks=shown.blocks).words
    assert shown.gap or all(words.count(each) >= "".join(arguments.values()).count(each) for each in "a&<字")


def test_a_channel_shows_no_details_until_an_administrator_says_so(
    slack, channel, propose, press, agent, background
):
    channel(direct_messages=False)
    review = propose("wire-A-1", {"order_id": "A-1"}, on_behalf_of="A-1@example.com")
    [post] = slack.messages
    assert "A-1" not in json.dumps(post)
    assert list(post.buttons) == ["show"]
    press("rita", "approve", post)
    assert agent.get(review)["state"] == "pending"

    channel(show_details=True)
    background()
    assert "order_id: A-1" in post.words
    press("rita", "approve", post)
    assert agent.get(review)["state"] == "approved"

    channel(show_details=False)
    background()
    assert "A-1" not in json.dumps(post)
    assert "Approved by rita" in post.words


def test_facts_go_only_to_an_approvers_own_messages(slack, channel, endpoint, rules, propose, press, agent):
    Shop(endpoint, rules).open(summary="Refund {{args.amount}} of {{facts.order.paid}}")
    channel(show_details=True, direct_messages=False)
    review = propose()
    [post] = slack.messages
    assert "84.20" not in json.dumps(post)
    assert "approve" not in post.buttons

    press("rita", "show", post)

    [own] = slack.sent_to("rita")
    assert "Refund 120 of 84.20" in own.words
    assert "order.note: Ring twice" in own.words
    assert "84.20" not in own["text"]
    press("rita", "approve")
    assert agent.get(review)["state"] == "approved"


def test_every_copy_follows_an_escalation_and_an_expiry(slack, rules, channel, propose, clock, background):
    slack.join("fay")
    cast.person("fay", "finance")
    rules(ask(timeout="10m", on_timeout="escalate", escalate_to={"finance": 1}))
    channel()
    propose()

    clock.advance(minutes=11)
    background()
    assert not slack.sent_to("rita")[0].buttons
    assert "approve" in slack.sent_to("fay")[0].buttons

    clock.advance(minutes=11)
    background()
    assert len(slack.messages) == 3
    assert all("It expired" in each.words and not each.buttons for each in slack.messages)


def test_a_burst_folds_into_a_digest_that_stays_true(slack, rules, agent, reviewer, press, clock, background):
    rules(ask(when="args.amount == 99", urgent=True))
    reviews = [agent.propose("refund", {"amount": amount}) for amount in [*range(9), 99]]
    background()
    assert len(slack.messages) == 6
    assert "Urgent" in slack.messages[-1].words

    reviewer.reject(reviews[5]).expect(200)
    clock.advance(seconds=21)
    background()
    [digest] = slack.messages[6:]
    assert "3 reviews are waiting" in digest.words

    press("rita", "approve", digest)
    assert "A digest does not show" in slack.told("rita")[0]
    press("rita", "show", digest)
    press("rita", "approve")
    assert agent.get(reviews[8])["state"] == "approved"
    assert "2 of 3 reviews still wait" in digest.words


def test_nothing_is_posted_for_what_policy_settles_or_a_step_sends_elsewhere(slack, rules, propose, play):
    rules(allow(tools=["refund"]))

    propose()
    play({"id": "check", "type": "approval", "notification_channel": "email"})

    assert slack.calls == []


@pytest.mark.parametrize("command", [["erase", "--matching", "Okafor"], ["purge", "--older-than", "1d"]])
def test_erasure_and_retention_reach_the_copies_in_slack(
    slack, channel, propose, press, submit, clock, background, command
):
    channel(show_details=True)
    propose("refund", {"customer": "Okafor"})
    press("rita", "give_reason")
    submit("rita", {"Reason": "Okafor was paid."})
    assert all("Okafor" in each.words for each in slack.messages)
    clock.advance(days=2)

    commands.run(*command)
    background()

    assert len(slack.messages) == 2
    assert "Okafor" not in json.dumps(slack.messages)
    assert (Post.objects.count(), Click.objects.count()) == (0, 0)


def test_a_message_that_slack_finds_too_long_is_sent_without_its_details(slack, propose, monkeypatch):
    monkeypatch.setattr(limits, "MOST_JSON_CHARS", 2500)

    propose("refund", {"note": "word " * 600})

    assert slack.faults.pop()[0] == "msg_blocks_too_long"
    assert "too long" in slack.messages[0].words
    assert "approve" not in slack.messages[0].buttons


def test_a_message_that_slack_will_not_update_is_deleted(slack, propose, reviewer, background):
    review = propose()
    slack.failing["chat.update"] = "edit_window_closed"

    reviewer.reject(review).expect(200)
    background()

    assert slack.messages == []
