import json
from email import message_from_bytes, policy

import pytest
from django.contrib.sessions.models import Session
from django.core.management import CommandError
from django.db import connection

from attachments.models import Attachment
from audit import chain
from audit.models import Event
from core import names
from reviews.models import Review, Vote
from tests.attachments.samples import upload
from tests.facts.conftest import shop  # noqa: F401
from tests.marketplace.building import decide, submit
from tests.operations.test_retention import stored
from tests.policy.building import allow, refund
from tests.support import commands
from tests.support.endpoint import Raw
from tests.support.pages import words
from tests.workflows.building import call, gate, sub

NAME = "Åsa Öberg"


def erase(*options, text="åSA öBERG"):
    return commands.run("erase", "--matching", text, *options)


def is_stored(text=NAME):
    return names.fold(text) in names.fold(stored())


def finished(agent, reviewer, review, result=None, **ballot):
    reviewer.approve(review, **ballot).expect(200)
    agent.claim(review, "c").expect(200)
    return agent.report(review, "c", result=result).expect(200)


@pytest.fixture
def mail(settings, tmp_path):
    """Returns the text of each saved mail."""
    settings.EMAIL_BACKEND, settings.SECONDKEY_HOME = "notifications.mailfiles.EmailBackend", tmp_path
    read = lambda file: message_from_bytes(file.read_bytes(), policy=policy.default)  # noqa: E731
    return lambda: [read(file).get_body("plain").get_content() for file in tmp_path.glob("mail/*.eml")]


@pytest.mark.parametrize(
    "proposal",
    [
        {"arguments": {"a": [{"to": f"Dear {NAME.upper()},"}]}},
        {"arguments": {NAME: 1}},
        {"arguments": {"body": json.dumps({"to": json.dumps(NAME)})}},
        {"arguments": {"html": "&Aring;sa&nbsp;&Ouml;berg"}},
        {"arguments": {"to": "A\u030asa\n  O\u0308\u200bberg"}},
        {"callback_url": "https://example.com/?for=%C3%85sa+%C3%96berg"},
        {"transcript": [{"role": "user", "text": NAME}]},
        *({field: NAME} for field in ["instructions", "reasoning", "context", "checkpoint"]),
        *({field: f"of {NAME}"} for field in ["on_behalf_of", "run_id", "node_id", "idempotency_key"]),
    ],
    ids=lambda proposal: str(proposal)[:40],
)
def test_the_text_is_found_anywhere_in_a_proposal_however_it_is_spelled(agent, reviewer, proposal):
    theirs, other = agent.propose(**proposal), agent.propose("mail", {"to": "Asa Oberg"})
    for review in (theirs, other):
        reviewer.reject(review).expect(200)

    assert "Erased 1 review and 0 runs" in erase()

    assert agent.get(theirs)["arguments"] == {}
    assert agent.get(other)["arguments"] == {"to": "Asa Oberg"}
    assert not is_stored()
    assert not is_stored("%C3%85sa")


@pytest.mark.parametrize("place", ["reason", "note", "message", "pass", "version", "result", "settling"])
def test_the_text_is_found_in_what_came_after_the_proposal(agent, reviewer, colleague, place):
    def text(where):
        return f"Called {NAME}" if where == place else "Nothing"

    review = agent.propose()
    agent.act(review, "messages", text=text("message")).expect(200)
    colleague.act(review, "pass", to="olive", reason=text("pass")).expect(200)
    said = {"reason": text("reason"), "internal_note": text("note"), "arguments": {"for": text("version")}}
    reviewer.approve(review, **said).expect(200)
    agent.claim(review, "c").expect(200)
    agent.report(review, "c", "unknown").expect(200)
    reviewer.act(review, "settle", status="failed", result=text("result"), reason=text("settling")).expect(
        200
    )
    head = commands.run("audit", "verify").split()[-1]
    assert is_stored()

    erase()

    assert not is_stored()
    assert "whole" in commands.run("audit", "verify", "--head", head)
    assert "An erasure removed" in words(reviewer.browser.get(review["url"]))
    assert agent.events(review)[-1] == "review.erased"


def test_facts_that_a_refresh_replaced_are_found_too(shop, agent, reviewer):  # noqa: F811
    shop.set(note=NAME)
    shop.open()
    review = refund(agent, 5)
    for status in ("lost", "found"):
        shop.set(status=status)
        review = reviewer.act(review, "refresh").expect(200)
    reviewer.reject(review).expect(200)
    assert is_stored()

    erase()

    assert not is_stored()


@pytest.mark.parametrize(
    ("name", "content"),
    [(f"{NAME}.txt", b"Hello"), *(("a.txt", NAME.encode(each)) for each in ("utf-8", "utf-16", "cp1252"))],
)
def test_a_file_that_holds_the_text_takes_its_review_with_it(agent, reviewer, name, content):
    named, _, other = upload(agent, content, name), upload(agent, content, name), upload(agent)
    reviewer.reject(agent.propose(attachments=[named["id"]])).expect(200)

    assert "1 review and 0 runs with their files, 1 unused upload" in erase()

    assert [str(each.pk) for each in Attachment.objects.all()] == [other["id"]]
    assert not is_stored()


def test_a_run_goes_whole_with_its_sub_runs_and_reviews(define, play, agent, reviewer, endpoint, auditor):
    endpoint.answers["pay"] = Raw(400, f"No account for {NAME}".encode())
    define(gate("yes", data="{{workflow.input}}"), call("pay"), name="inner")
    now = play(sub("inside", "inner", input="{{workflow.input}}"), input={"street": "Storgatan 1"})
    [review] = now()["reviews"]
    reviewer.approve(review).expect(200)
    assert now()["state"] == "failed"

    assert "Erased 1 review and 1 run" in erase()

    assert not is_stored()
    assert not is_stored("Storgatan")
    assert agent.on_run(now(), "resume").expect(409)["code"] == "purged"
    assert auditor.browser.get(now()["url"]).status_code == 200
    assert "whole" in commands.run("audit", "verify")


def test_open_calls_and_unknown_outcomes_are_left_and_named(agent, reviewer, play, endpoint):
    pending, approved, running, unknown = (agent.propose(arguments={"to": NAME, "n": n}) for n in range(4))
    for review in (approved, running, unknown):
        reviewer.approve(review).expect(200)
    agent.claim(running, "c"), agent.claim(unknown, "c"), agent.report(unknown, "c", "unknown")
    endpoint.answers["pay"] = Raw(500)
    blocked = play(call("pay"), input={"to": NAME})

    said = erase()

    assert "Erased 0 reviews and 0 runs" in said
    for review, why in [
        (pending, "pending"),
        (approved, "approved"),
        (running, "running"),
        (unknown, "its outcome"),
    ]:
        assert f"review {review['id']} ({why}" in said
        assert agent.get(review)["arguments"]["to"] == NAME
    assert f"run {blocked.id} (blocked)" in said
    assert blocked()["input"] == {"to": NAME}
    assert len(Event.objects.get(type="erasure.applied").data["left_reviews"]) == 4


def test_what_was_erased_never_runs_again_even_if_its_key_held_the_text(rules, agent, define, background):
    rules(allow())
    define(call("pay"))
    proposal = {"tool": "refund", "arguments": {"amount": 5}, "idempotency_key": f"refund {NAME}"}
    review = agent.post("reviews", **proposal, claim_id="c").expect(201)
    agent.report(review, "c").expect(200)
    agent.start("flow", idempotency_key=f"run {NAME}")
    background()

    erase(), erase(text="erased")

    assert not is_stored()
    assert agent.post("reviews", **proposal, claim_id="d").expect(409)["code"] == "purged"
    assert agent.post("workflows/flow/runs", idempotency_key=f"run {NAME}").expect(409)["code"] == "purged"


def test_an_erased_rejection_still_stands(rules, agent, reviewer):
    reviewer.reject(refund(agent, 5, run_id=NAME), reason=f"{NAME} is a fraud").expect(200)
    erase()
    rules(allow())

    again, next_in_run = refund(agent, 5), refund(agent, 6, "B-2", run_id=NAME)

    assert (again["state"], again["reason"], next_in_run["state"]) == ("rejected", None, "pending")


def test_a_dry_run_says_the_same_and_changes_nothing(agent, reviewer, mail, background):
    review = agent.propose(arguments={"to": NAME})
    background()
    reviewer.reject(review).expect(200)
    before = stored(), mail()

    said = erase("--dry-run")

    assert (stored(), mail()) == before
    assert said.replace("Would erase", "Erased") == erase()


def test_saved_mail_goes_if_it_holds_the_text_or_is_about_a_review_that_does(
    agent, reviewer, mail, background
):
    review, _ = agent.propose("mail", {"street": "Storgatan 1"}), agent.propose(instructions=f"Ask {NAME}")
    agent.propose("wire")
    background()
    reviewer.reject(review, reason=NAME).expect(200)

    assert "2 saved mails" in erase()

    assert ["wire" in text for text in mail()] == [True]


def test_text_outside_reviews_and_runs_goes_too(agent, reviewer, administrator, submitter, moderator):
    reviewer.post("grants", agent="support-bot", tool="refund", run_id=f"case of {NAME}").expect(201)
    administrator.post("stops", agent="support-bot", reason=f"It mailed {NAME}").expect(201)
    decide(moderator, submit(submitter), "reject", reason=f"{NAME} complained").expect(200)
    reviewer.browser.get("/admin/", {"q": NAME})

    erase()

    assert not is_stored()
    assert NAME not in str([each.get_decoded() for each in Session.objects.all()])
    assert reviewer.read("grants")["results"][0]["state"] == "revoked"
    assert "whole" in commands.run("audit", "verify")


def test_it_says_where_the_text_must_stay(agent, reviewer, apply):
    review = finished(agent, reviewer, agent.propose(), reason=NAME)
    about = {
        "subject_type": "review",
        "subject_id": review["id"],
        "actor_kind": "person",
        "actor_name": "rita",
    }
    (released := Event(type="review.passed", data={"to": "colin", "reason": NAME}, **about)).save()
    apply({"tools": [{"name": "mail", "description": f"Never to {NAME}"}]})

    said = erase()

    assert f"where the chain covers it: {released.pk}" in said
    assert "  tool " in said
    assert "whole" in commands.run("audit", "verify")


@pytest.mark.parametrize("text", ["", "  a ", "\u200b" * 5])
def test_a_text_that_would_match_nearly_everything_is_refused(db, text):
    with pytest.raises(CommandError, match="at least 3 characters"):
        erase(text=text)


def test_a_purge_removes_reasons_from_votes_events_and_saved_mail(agent, reviewer, mail, background, clock):
    review = agent.propose(instructions=NAME)
    background()
    finished(agent, reviewer, review, reason=f"Called {NAME} on Monday")
    assert NAME in str(agent.read(f"reviews/{review['id']}/events"))
    assert NAME in commands.run("audit", "export")
    clock.advance(days=2)
    agent.propose("wire")
    background()

    commands.run("purge", "--older-than", "1d")

    assert not is_stored()
    assert ["wire" in text for text in mail()] == [True]
    assert agent.read(f"reviews/{review['id']}/events")["results"][1]["data"]["text_removed"] is True
    assert "whole" in commands.run("audit", "verify")


def test_a_purge_removes_the_reasons_that_an_earlier_releases_purge_left(agent, reviewer, clock):
    review = finished(agent, reviewer, agent.propose(), reason="Fine")
    Review.objects.update(purged_at=clock.now(), reason="")
    Vote.objects.update(reason=NAME)
    purged_at = agent.get(review)["purged_at"]
    clock.advance(days=2)

    commands.run("purge", "--older-than", "1d")

    assert not is_stored()
    assert agent.get(review)["purged_at"] == purged_at


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("""text = '{"reason":"Fine"}'""", "was altered"),
        ("text = NULL", "no purge or erasure says so"),
        (
            "text = NULL, text_removed_by = (SELECT id FROM audit_event WHERE type = 'review.erased')",
            "no purge",
        ),
    ],
)
def test_verify_tells_tampering_with_free_text_from_an_erasure(agent, reviewer, change, said):
    reviewer.reject(agent.propose("mail"), reason=NAME).expect(200)
    reviewer.approve(agent.propose(), reason="I did not check").expect(200)
    erase()
    assert "whole" in commands.run("audit", "verify")

    with connection.cursor() as cursor:
        cursor.execute(f"UPDATE audit_event SET {change} WHERE type = 'review.approved'")

    [fault] = chain.faults()
    assert said in fault
