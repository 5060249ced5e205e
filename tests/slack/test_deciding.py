from decimal import Decimal

import pytest

from audit.models import Event
from tests.policy.building import ask, deny
from tests.slack.stand_in import Surface
from tests.support import pages
from tests.workflows.building import call, gate

two = ask(approvers={"reviewers": 2})


def test_an_approver_gets_a_message_and_their_click_is_a_vote_on_record(
    slack, propose, press, agent, reviewer, administrator, background
):
    review = propose(reasoning="It arrived broken.")
    [message] = slack.sent_to("rita")
    for said in ("amount: 120", "It arrived broken.", "No rule matched", "1 of reviewers", "23 hours left"):
        assert said in message.words
    assert review["payload_hash"] in message.buttons["approve"]["value"]

    press("rita", "approve")

    decided = agent.get(review)
    assert (decided["state"], decided["decided_by"]) == ("approved", "rita")
    assert reviewer.get(review)["votes"][0]["via"] == "slack"
    assert Event.objects.get(type="review.approved").data["via"] == "slack"
    assert "rita approved it in Slack" in pages.words(reviewer.browser.get(review["url"]))
    assert administrator.read(f"reviews/{review['id']}/evidence")["votes"][0]["via"] == "slack"
    assert "Approved by rita. It has not run yet." in message.words
    assert not message.buttons

    agent.claim(review, "c").expect(200)
    agent.report(review, "c").expect(200)
    background()
    assert "It ran once, and succeeded." in message.words


def test_a_quorum_is_split_between_slack_and_the_admin(
    slack, rules, colleague, propose, press, agent, background
):
    rules(two)
    review = propose()

    press("rita", "approve")
    press("rita", "approve", Surface(slack.sent_to("colin")[0]))

    assert agent.get(review)["state"] == "pending"
    assert "Approved so far by rita. Who can still agree: colin." in slack.sent_to("colin")[0].words
    assert "approve" not in slack.sent_to("rita")[0].buttons

    colleague.browser.post(review["url"], {"decision": "approve", "payload_hash": review["payload_hash"]})
    background()

    assert [(each["by"], each["via"]) for each in colleague.get(review)["votes"]] == [
        ("rita", "slack"),
        ("colin", None),
    ]
    assert all("Approved by rita, colin." in each.words for each in slack.messages)


def test_a_click_on_a_stale_message_approves_nothing(slack, rules, colleague, propose, press, agent):
    rules(two)
    review = propose()
    stale = Surface(message := slack.sent_to("rita")[0])
    colleague.approve(review, arguments={"order_id": "A-1", "amount": 900}).expect(200)

    press("rita", "approve", stale)

    assert agent.get(review)["state"] == "pending"
    assert "has changed" in slack.told("rita")[0]
    assert "amount: 900" in message.words
    assert "colin edited it" in message.words
    assert "confirm" in message.buttons["approve"]
    press("rita", "approve")
    assert agent.get(review)["state"] == "approved"


def test_reject_takes_one_click_or_a_usual_and_a_typed_reason(slack, propose, press, submit, agent):
    first = propose()
    press("rita", "reject")
    second = propose("refund", {"amount": 5})
    press("rita", "give_reason")

    assert submit("rita", {"Usual": "Not needed.", "Reason": "It was <b>paid</b>."}) == {}

    assert agent.get(first)["state"] == "rejected"
    assert agent.get(second)["reason"] == "Not needed. It was <b>paid</b>."
    assert "Reason: Not needed. It was <b>paid</b>." in slack.sent_to("rita")[-1].words


def test_an_edit_keeps_every_digit_and_whatever_the_form_did_not_show(
    slack, rules, propose, press, submit, agent
):
    properties = {"amount": {"type": "number", "maximum": 500}, "speed": {"enum": ["slow", "fast"]}}
    rules(tools=[{"name": "refund", "schema": {"properties": properties}, "secret_fields": ["pin"]}])
    untouched = {"pin": "8642-1357", "note": "Dear Bo,\r\nsorry.\r\n", "tags": [], "id": 2**70, "gift": False}
    review = propose("refund", {"amount": 120, "speed": "slow", **untouched})
    press("rita", "edit")
    assert "8642" not in str(slack.views) + str(slack.messages)

    assert "Enter a number" in submit("rita", {"amount": "1,000"})["amount"]
    assert "500" in submit("rita", {"amount": "501"})["amount"]
    assert submit("rita", {"amount": "84.10000000000000000001", "speed": "fast"}) == {}

    edited = {"amount": Decimal("84.10000000000000000001"), "speed": "fast", **untouched}
    assert agent.claim(review).expect(200)["arguments"] == edited


@pytest.mark.parametrize(
    ("rule", "said"),
    [(deny(), "Policy denies"), (ask(decide_in_chat=False), "only on its page")],
)
def test_a_refused_edit_is_not_saved_and_is_handed_back(
    slack, rules, propose, press, submit, agent, rule, said
):
    rules(rule | {"when": "args.amount > 1000"})
    review = propose()
    press("rita", "edit")

    submit("rita", {"amount": "5000", "Reason": "A long story."})

    assert (agent.get(review)["state"], agent.get(review)["version"]) == ("pending", 1)
    assert all(each in slack.told("rita")[0] for each in (said, "5000", "A long story."))


def test_a_question_is_answered_in_a_form(slack, press, submit, agent, background):
    properties = {
        "email": {"type": "string", "format": "email"},
        "count": {"type": "integer", "default": 2},
        "gift": {"type": "boolean"},
        "sizes": {"type": "array", "items": {"enum": ["S", "M"]}},
        "when": {"type": "string", "format": "date-time"},
    }
    schema = {"properties": properties, "required": ["email"]}
    review = agent.post("reviews", kind="question", instructions="Where to?", response_schema=schema).expect(
        201
    )
    background()
    press("rita", "answer")

    assert submit("rita", {"email": "bo"}) == {"email": "Not a valid email."}
    assert submit("rita", {"email": "bo@example.com", "gift": "Yes", "sizes": ["M"], "when": 86400}) == {}

    answer = {"email": "bo@example.com", "count": 2, "gift": True, "sizes": ["M"]}
    assert agent.get(review)["answer"] == answer | {"when": "1970-01-02T00:00:00+00:00"}


def test_an_approval_is_undone_and_its_replay_does_not_bring_it_back(
    slack, rules, propose, press, deliver, agent, clock, background
):
    rules(ask(undo="20s"))
    review = propose()
    approval = slack.click("rita", message := slack.sent_to("rita")[0], "approve")
    deliver(approval)
    background()
    assert list(message.buttons) == ["undo"]

    press("rita", "undo")
    assert deliver(approval).status_code == 200
    clock.advance(seconds=30)
    background()

    assert agent.get(review)["state"] == "pending"
    assert "approve" in message.buttons


def test_a_step_offers_its_own_options(slack, play, press, submit):
    options = [
        {"value": "ship", "outcome": "approve"},
        {"value": "hold", "outcome": "reject", "needs_reason": True},
    ]
    now = play(gate("check", approval_options=options, data={"crates": 3}))
    assert "crates: 3" in slack.sent_to("rita")[0].words

    press("rita", "reject")
    assert now()["state"] == "waiting"
    submit("rita", {"Reason": "Too wet."})

    assert now()["steps"]["check"]["output"]["decision"] == "hold"


def test_a_rule_keeps_its_reviews_to_the_admin_even_those_that_were_posted(
    slack, rules, propose, press, agent, reviewer, background
):
    review = propose()
    earlier = Surface(message := slack.sent_to("rita")[0])
    rules(ask(decide_in_chat=False))

    press("rita", "approve", earlier)
    press("rita", "reject", earlier)
    propose()

    assert agent.get(review)["state"] == "pending"
    assert len(slack.told("rita")) == 2
    assert not any(each.buttons for each in slack.messages)
    assert review["url"] in message.words
    assert reviewer.approve(review).expect(200)["state"] == "approved"


@pytest.mark.parametrize(
    "step", [gate("check"), call("pay", requires_approval=True)], ids=["approval", "call"]
)
def test_a_step_keeps_its_review_to_the_admin(slack, play, rules, step):
    rules(ask(tools=["*"]))

    play(step | {"decide_in_chat": False})

    [message] = slack.messages
    assert not message.buttons
    assert "only on its page" in message.words


def test_with_votes_off_a_message_only_links_and_an_older_button_does_nothing(
    slack, settings, propose, press, agent
):
    review = propose()
    settings.SECONDKEY_SLACK_VOTES = False

    press("rita", "approve")
    propose()

    assert agent.get(review)["state"] == "pending"
    assert "turned off" in slack.told("rita")[0]
    assert not slack.messages[-1].buttons
