import re

import pytest

from tests.policy.building import ask, refund
from tests.support import cast
from tests.support.pages import field_errors, words

BULK = "/admin/reviews/review/bulk/"


@pytest.fixture
def mail(background, mailoutbox):
    """A person's mail since the last look, each as its subject and both of its bodies."""

    def read(username):
        background()
        theirs = [each for each in mailoutbox if each.to == [f"{username}@example.com"]]
        mailoutbox[:] = [each for each in mailoutbox if each not in theirs]
        return [(each.subject, each.body, each.alternatives[0][0]) for each in theirs]

    return read


@pytest.fixture
def requester(db):
    return cast.person("quinn")


def says(letter, headline, *texts):
    subject, *bodies = letter
    return subject.startswith(f"{headline}: ") and all(text in body for text in texts for body in bodies)


def buttons(person, review):
    page = person.browser.get(review["url"]).text
    return re.findall(r'<button[^>]* name="(?:decision|undo|pass|cancel)"[^>]*>([^<]+)', page)


def away(person, clock, **fields):
    return person.post("me/away", until=clock.now(days=3).isoformat(), **fields)


@pytest.mark.parametrize(
    ("rule", "news"),
    [
        (ask(approvers={"reviewers": 2}), "recorded on 2 that still need others"),
        (ask(undo="30s"), "2 approvals take effect in a moment"),
    ],
)
def test_a_bulk_vote_that_leaves_items_pending_says_so_and_can_be_undone(
    rules, agent, reviewer, colleague, clock, rule, news
):
    rules(rule)
    reviews = [refund(agent, 1), refund(agent, 2)]
    form = {"decision": "approve", "item": [f"{each['id']}:{each['payload_hash']}" for each in reviews]}

    page = reviewer.browser.post(BULK, form, follow=True)
    assert news in page.text
    assert "You approved" not in page.text
    reviewer.browser.post(BULK, {"undo": re.search(r'value="([^"]+)"[^>]*>Undo all 2', page.text)[1]})

    clock.advance(seconds=31)
    assert [(agent.get(each)["state"], agent.get(each)["votes"]) for each in reviews] == [("pending", [])] * 2


def test_someone_who_has_voted_can_undo_or_reject_and_not_approve_or_pass(rules, agent, reviewer, colleague):
    rules(ask(approvers={"reviewers": 2}))
    reviewer.approve(review := refund(agent, 5))

    assert buttons(reviewer, review) == ["Undo", "Reject"]
    assert "Approve with changes" in reviewer.browser.get(review["url"] + "?edit=fields").text
    reviewer.act(review, "undo").expect(200)
    assert colleague.approve(review)["state"] == "pending"


def test_in_the_undo_window_the_others_can_reject_and_not_undo(rules, agent, reviewer, colleague, requester):
    rules(ask(undo="30s"))
    reviewer.approve(review := refund(agent, 5, on_behalf_of="quinn"))

    assert buttons(colleague, review) == ["Reject"]
    assert buttons(requester, review) == ["Cancel this request"]
    assert "Undo" not in colleague.browser.get(review["url"] + "decided/").text
    colleague.browser.post(review["url"], {"decision": "reject", "payload_hash": review["payload_hash"]})
    assert agent.get(review)["state"] == "rejected"


def test_the_picker_holds_those_who_could_take_it(agent, reviewer, colleague, requester, auditor, clock):
    cast.person("asa", name="Åsa Öberg")
    cast.person("stranger", is_outsider=True)
    away(colleague, clock).expect(200)

    page = reviewer.browser.get(refund(agent, 5, on_behalf_of="quinn")["url"])

    assert [each.long_name for each in page.context["receivers"]] == ["olive", "Åsa Öberg (asa)"]


def test_mail_and_page_say_who_passed_it_and_why(agent, reviewer, requester, mail):
    reviewer.act(review := agent.propose(), "pass", to="quinn", reason="You know lamps.").expect(200)

    [letter] = mail("quinn")
    assert says(letter, "Passed to you", "rita passed this to you", "You know lamps.")
    assert "rita passed this to you" in words(requester.browser.get(review["url"]))
    assert "You passed this to quinn" in words(reviewer.browser.get(review["url"]))


def test_mail_says_for_whom_a_deputy_stands_in(agent, reviewer, requester, mail, clock):
    away(reviewer, clock, deputy="quinn").expect(200)
    review = agent.propose()

    [letter] = mail("quinn")
    assert says(letter, "For you as deputy", "the deputy of rita, who is away")
    assert buttons(requester, review) == ["Approve", "Reject"]


def test_mail_says_that_an_edit_voided_a_vote(rules, agent, reviewer, colleague, mail):
    rules(ask(approvers={"reviewers": 2}))
    reviewer.approve(review := refund(agent, 5))
    mail("rita")

    colleague.approve(review, arguments={"amount": 4}).expect(200)

    [letter] = mail("rita")
    assert says(letter, "Vote again", "colin edited it, so your earlier vote no longer counts")


def test_a_deputy_who_is_away_is_refused(reviewer, colleague, clock):
    away(colleague, clock).expect(200)

    assert "colin is away too" in away(reviewer, clock, deputy="colin").expect(400)["detail"]
    form = {"back_on": clock.now(days=3).date(), "deputy": colleague.account.pk}
    assert "colin is away too" in field_errors(reviewer.browser.post("/account/away/", form))[0]


def test_a_deputy_who_leaves_is_told_whom_that_leaves_uncovered(reviewer, colleague, clock):
    away(reviewer, clock, deputy="colin").expect(200)

    page = colleague.browser.post("/account/away/", {"back_on": clock.now(days=3).date()}, follow=True)

    assert "You are the deputy of rita" in page.text
    assert "and so is your deputy colin" in words(reviewer.browser.get("/admin/"))


@pytest.mark.parametrize(
    ("decision", "fields", "headline"),
    [
        ("approve", {}, "Approved"),
        ("approve", {"arguments": {"amount": 1, "pan": "[secret]"}}, "Approved with changes"),
        ("reject", {}, "Rejected"),
    ],
)
def test_the_requester_hears_the_decision_without_notes_or_secrets(
    rules, agent, reviewer, requester, mail, decision, fields, headline
):
    rules(tools=[{"name": "refund", "secret_fields": ["pan"]}])
    review = agent.propose("refund", {"amount": 5, "pan": "made-up-4000"}, on_behalf_of="quinn")

    said = {"reason": "Checked made-up-4000 twice.", "internal_note": "Watch Quinn."}
    reviewer.decide(review, decision, **said, **fields).expect(200)

    [letter] = mail("quinn")
    assert says(letter, headline, "rita", "Checked [secret] twice.", review["url"])
    assert not re.search("made-up|Watch", "".join(letter))


def test_the_requester_hears_of_an_expiry_and_of_an_unused_approval(agent, reviewer, requester, mail, clock):
    refund(agent, 1, on_behalf_of="quinn", timeout_seconds=60)
    refund(agent, 2, on_behalf_of="olive", timeout_seconds=60)
    reviewer.approve(refund(agent, 3, on_behalf_of="quinn"))
    mail("quinn")

    clock.advance(days=30)

    assert sorted(subject.split(":")[0] for subject, *_ in mail("quinn")) == [
        "Did not run",
        "Expired without a decision",
    ]
    assert len(mail("olive")) == 2  # One for each expiry, as the owner and as a requester.


def test_the_requester_hears_nothing_of_what_a_rule_settled_or_they_cancelled(rules, agent, requester, mail):
    rules(
        {"name": "yes", "tools": ["look"], "effect": "allow"},
        {"name": "no", "tools": ["wipe"], "effect": "deny"},
    )
    for tool in ("look", "wipe"):
        agent.propose(tool, on_behalf_of="quinn")
    requester.act(agent.propose(on_behalf_of="quinn"), "cancel").expect(200)

    assert mail("quinn") == []


def test_a_burst_of_decisions_is_folded_for_the_requester(agent, reviewer, requester, mail, clock):
    for amount in range(9):
        reviewer.approve(refund(agent, amount, on_behalf_of="quinn"))
        clock.advance(seconds=1)
    first = mail("quinn")

    clock.advance(seconds=21)

    assert len(first) == 5
    assert [subject for subject, *_ in mail("quinn")] == ["4 notices about reviews"]


@pytest.mark.parametrize("decision", ["approve", "reject"])
def test_a_runs_requester_gets_one_mail_about_a_decision(play, reviewer, requester, mail, decision):
    run = play({"id": "check", "type": "approval", "approvers": ["reviewers"]}, on_behalf_of="quinn")

    reviewer.decide(run.review("check"), decision).expect(200)

    assert len(mail("quinn")) == 1
