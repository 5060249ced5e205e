import pytest
from django.db import IntegrityError

from reviews.models import Review
from tests.support import cast


def patch(person, review, **body):
    return person.request("PATCH", f"/api/features/executions/review/{review['id']}", body)


def test_an_approval_says_who_gave_it_and_why(agent, reviewer):
    review = agent.propose()

    reviewer.approve(review, reason="Fair.").expect(200)

    review = agent.get(review)
    assert (review["state"], review["decided_by"], review["reason"]) == ("approved", "rita", "Fair.")
    assert (review["feedback"]["code"], review["was_edited"]) == ("approved", False)
    assert [(vote["by"], vote["decision"]) for vote in review["votes"]] == [("rita", "approve")]


def test_an_edit_is_what_runs_and_the_original_is_kept(agent, reviewer):
    review = agent.propose("refund", {"order": "007", "amount": 500, "notify": True})

    reviewer.approve(review, arguments={"order": "007", "amount": 50, "notify": True}, reason="One lamp.")

    claimed = agent.claim(review).expect(200)
    assert claimed["arguments"] == {"order": "007", "amount": 50, "notify": True}
    assert (claimed["original_arguments"]["amount"], claimed["version"]) == (500, 2)
    assert claimed["payload_hash"] != review["payload_hash"]
    assert agent.events(review) == ["review.created", "review.edited", "review.approved", "review.claimed"]


def test_the_agent_is_told_how_its_call_was_changed(agent, reviewer):
    review = agent.propose("refund", {"amount": 500, "cc": "boss"})

    feedback = reviewer.approve(review, arguments={"amount": 50, "note": "x"}, reason="One lamp.")["feedback"]

    assert feedback["code"] == "edited"
    assert feedback["changes"] == [
        {"path": "amount", "from": 500, "to": 50},
        {"path": "cc", "from": "boss"},
        {"path": "note", "to": "x"},
    ]
    assert "amount from 500 to 50" in feedback["message"]
    assert "One lamp." in feedback["message"]


@pytest.mark.parametrize("allow_retry", [False, True])
def test_the_agent_is_told_why_it_was_refused_but_not_the_internal_note(agent, reviewer, allow_retry):
    review = agent.propose()

    reviewer.reject(review, reason="Sale item.", internal_note="Known fraudster", allow_retry=allow_retry)

    feedback = agent.get(review)["feedback"]
    assert (feedback["code"], feedback["retryable"]) == ("rejected", allow_retry)
    assert "Sale item." in feedback["message"]
    assert "fraudster" not in str(agent.get(review)) + str(agent.read(f"reviews/{review['id']}/events"))


def test_sending_the_arguments_back_unchanged_is_no_edit(agent, reviewer):
    review = agent.propose("refund", {"a": 1, "b": 2}, editable=False)

    assert reviewer.approve(review, arguments={"b": 2, "a": 1}).expect(200)["was_edited"] is False


def test_a_review_that_is_not_editable_refuses_an_edit(agent, reviewer):
    review = agent.propose(editable=False)

    assert reviewer.approve(review, arguments={}).expect(400)["code"] == "not_editable"
    assert agent.get(review) == review


@pytest.mark.parametrize(
    ("change", "path"),
    [
        ({"payload_hash": None}, "payload_hash"),
        ({"payload_hash": ""}, "payload_hash"),
        ({"decision": None}, "decision"),
        ({"decision": "yes"}, "decision"),
        ({"decision": True}, "decision"),
        ({"argument": {"amount": 1}}, "argument"),
        ({"arguments": [1]}, "arguments"),
        ({"arguments": {}, "decision": "reject"}, "arguments"),
        ({"reason": "x" * 10_001}, "reason"),
    ],
)
def test_a_faulty_decision_decides_nothing(agent, reviewer, change, path):
    review = agent.propose()

    reply = reviewer.act(
        review, "decision", **{"decision": "approve", "payload_hash": review["payload_hash"]} | change
    )

    assert reply.expect(400)["errors"][0]["path"] == path
    assert agent.get(review) == review


def test_a_vote_on_another_payload_is_refused(agent, reviewer):
    review, other = agent.propose(), agent.propose()

    reply = reviewer.approve(review | {"payload_hash": other["payload_hash"]})

    assert reply.expect(409)["code"] == "stale_payload"


@pytest.mark.parametrize("edit", [None, {"amount": 5}])
def test_the_same_decision_again_is_accepted_and_changes_nothing(agent, reviewer, edit):
    review = agent.propose()
    first = reviewer.approve(review, arguments=edit).expect(200)

    assert reviewer.approve(review, arguments=edit).expect(200) == first


@pytest.mark.parametrize("second", [None, {"amount": 6}])
def test_approving_something_else_after_an_edit_is_not_a_repeat(agent, reviewer, second):
    review = agent.propose()
    reviewer.approve(review, arguments={"amount": 5})

    assert reviewer.approve(review, arguments=second).expect(409)["code"] == "already_approved"


def test_whoever_comes_second_is_told_what_happened(agent, reviewer, colleague):
    review = agent.propose()
    reviewer.reject(review)

    problem = colleague.approve(review).expect(409)

    assert (problem["state"], problem["decided_by"]) == ("rejected", "rita")
    assert reviewer.approve(review).status_code == colleague.reject(review).status_code == 409


@pytest.mark.parametrize("name", ["rita", "RITA", " Rita@Example.com ", "\uff52ita"])
def test_the_requester_cannot_vote_however_they_are_spelled(agent, reviewer, colleague, name):
    review = agent.propose(on_behalf_of=name)

    assert reviewer.approve(review).expect(403)["code"] == "requester"
    assert colleague.approve(review).status_code == 200


def test_the_requester_cannot_vote_with_an_account_made_or_renamed_later(agent, reviewer):
    for_newcomer, for_rita = (
        agent.propose(on_behalf_of="nell@example.com"),
        agent.propose(on_behalf_of="rita"),
    )
    reviewer.account.username, reviewer.account.email = "margarita", ""
    reviewer.account.save()

    assert cast.person("nell", "reviewers").approve(for_newcomer).status_code == 403
    assert reviewer.approve(for_rita).status_code == 403


def test_a_requester_who_is_superuser_and_reviewer_is_refused_at_every_door(agent):
    boss = cast.person("boss", "reviewers", admin=True)
    review = agent.propose(on_behalf_of="boss")
    form = {"decision": "approve", "payload_hash": review["payload_hash"], "state": "approved"}
    bulk = {"action": "approve", "_selected_action": review["id"]}

    assert boss.approve(review).status_code == 403
    assert patch(boss, review, status="APPROVED").status_code == 403
    assert boss.browser.post(review["url"], form).status_code == 403
    assert boss.browser.post(review["url"] + "change/", form).status_code == 404
    boss.browser.post("/admin/reviews/review/", bulk)
    assert agent.get(review) == review


def test_the_patch_route_approves_with_an_edit_or_rejects(agent, reviewer):
    first, second = agent.propose(), agent.propose()

    approved = patch(reviewer, first, status="APPROVED", payload={"amount": 5}, reviewMessage="Less.").expect(
        200
    )
    rejected = patch(reviewer, second, status="REJECTED", payload={"amount": 5}).expect(200)

    assert (approved["state"], approved["arguments"], approved["reason"]) == (
        "approved",
        {"amount": 5},
        "Less.",
    )
    assert (rejected["state"], rejected["was_edited"]) == ("rejected", False)
    assert patch(reviewer, first, status="APPROVED", payload={"amount": 5}).status_code == 200
    assert patch(reviewer, first, status="APPROVED").status_code == 409


def test_messages_go_both_ways_and_leave_the_deadline_alone(agent, reviewer):
    review = agent.propose()

    reviewer.act(review, "messages", text="Which lamp?").expect(200)
    latest = agent.act(review, "messages", text="The blue one.").expect(200)

    assert [(m["author"], m["text"]) for m in latest["messages"]] == [
        ("rita", "Which lamp?"),
        ("support-bot", "The blue one."),
    ]
    assert (latest["expires_at"], latest["revision"]) == (review["expires_at"], review["revision"] + 2)
    assert reviewer.approve(review).status_code == 200


def test_the_database_itself_refuses_a_claim_without_an_approval(agent):
    agent.propose()

    with pytest.raises(IntegrityError, match="no_yes_no_action"):
        Review.objects.update(execution="claimed")


def test_moving_a_field_does_not_change_the_payload_hash():
    said = {"instructions": "i", "reasoning": "r", "context": "c", "metadata": "m", "options": ["o"]}
    review = Review(
        tool="refund", arguments={"amount": 1}, response_schema={"s": 1}, destination="d", salt="salt", **said
    )

    review.update_payload_hash()

    assert review.payload_hash == "c6b3909aced33d928cc91e4b73a1317d2db2714eb415e748d6ce76b558aaff3e"
