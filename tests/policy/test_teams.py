from datetime import timedelta
from itertools import permutations

import pytest
from django.utils import timezone

from reviews.models import Review
from tests.policy.building import ask, refund
from tests.support import cast


def go_away(person, deputy=None):
    person.post("me/away", until=(timezone.now() + timedelta(days=2)).isoformat(), deputy=deputy).expect(200)


def told(mailoutbox, about):
    return sorted(mail.to[0].split("@")[0] for mail in mailoutbox if mail.subject.startswith(about))


def inbox(person):
    return [str(review.pk) for review in person.browser.get("/admin/").context["waiting"]]


def test_a_quorum_is_filled_by_different_people_in_any_order(rules, agent):
    people = [
        cast.person("both", "finance", "security"),
        cast.person("f1", "finance"),
        cast.person("f2", "finance"),
    ]
    rules(ask(approvers={"finance": 2, "security": 1}))

    for order in permutations(people):
        review = refund(agent, 5)
        assert [person.approve(review)["state"] for person in order] == ["pending", "pending", "approved"]


def test_any_eligible_rejection_settles_it_and_a_lost_role_voids_a_vote(rules, agent):
    first, second = cast.person("f1", "finance"), cast.person("f2", "finance")
    rules(ask(approvers={"finance": 2}))
    rejected, undone = refund(agent, 5), refund(agent, 5, "A-2")
    first.approve(rejected)
    first.approve(undone)

    assert second.reject(rejected)["state"] == "rejected"
    first.account.groups.clear()
    assert second.approve(undone)["state"] == "pending"


def test_reminders_go_only_to_those_still_awaited(
    rules, agent, reviewer, colleague, clock, background, mailoutbox
):
    rules(ask(approvers={"reviewers": 2}, remind_every="1h", timeout="3h"))
    reviewer.approve(refund(agent, 5))

    for _ in range(4):
        clock.advance(minutes=61)
        background()

    assert told(mailoutbox, "Still waiting") == ["colin", "colin"]


def test_by_default_there_is_one_reminder_halfway(agent, reviewer, clock, background, mailoutbox):
    agent.propose()

    for _ in range(4):
        clock.advance(hours=5)
        background()

    assert told(mailoutbox, "Still waiting") == ["rita"]


def test_a_timeout_escalates_but_never_past_the_agents_own_deadline(rules, agent, clock):
    director = cast.person("dora", "directors")
    rules(ask(timeout=60, on_timeout="escalate", escalate_to={"directors": 1}))
    review, hurried = refund(agent, 5), refund(agent, 5, timeout_seconds=70)
    clock.advance(seconds=61)
    assert agent.get(review)["approvers"] == agent.get(hurried)["approvers"] == {"directors": 1}
    clock.advance(seconds=20)

    assert (director.approve(review).status_code, director.approve(hurried).status_code) == (200, 409)


def test_a_deputy_gets_open_and_new_reviews_until_the_absence_ends(
    agent, reviewer, clock, background, mailoutbox
):
    deputy = cast.person("dee")
    earlier = agent.propose()
    background()

    go_away(reviewer, "dee")
    later = agent.propose()
    background()

    assert told(mailoutbox, "Approval needed") == ["rita"]
    assert told(mailoutbox, "For you as deputy") == ["dee", "dee"]
    assert inbox(deputy) == [earlier["id"], later["id"]]
    assert deputy.approve(earlier)["decided_by"] == "dee"
    reviewer.post("me/away").expect(200)
    assert deputy.approve(later).status_code == 404


def test_a_person_and_their_deputy_fill_one_seat_between_them(rules, agent, reviewer):
    deputy = cast.person("dee")
    rules(ask(approvers={"reviewers": 2}))
    go_away(reviewer, "dee")
    review = refund(agent, 5)

    assert [deputy.approve(review)["state"], reviewer.approve(review)["state"]] == ["pending", "pending"]


def test_a_requester_cannot_vote_through_a_deputy_nor_as_one(agent, reviewer):
    deputy = cast.person("dee")
    go_away(reviewer, "dee")

    assert deputy.approve(agent.propose(on_behalf_of="rita")).status_code == 403
    assert deputy.approve(agent.propose(on_behalf_of="dee")).status_code == 403


def test_administrators_hear_at_once_when_the_only_approver_is_away_or_gone(
    agent, reviewer, administrator, apply, background, mailoutbox
):
    cast.person("dee")
    go_away(reviewer, "dee")
    review = agent.propose()
    background()
    assert told(mailoutbox, "Nobody can decide") == []

    apply({"users": [{"username": "rita", "active": False}]})
    background()
    assert told(mailoutbox, "Nobody can decide") == ["ada"]
    assert "Nobody can decide these" in administrator.browser.get("/admin/").text

    apply({"users": [{"username": "new", "email": "new@example.com", "roles": ["reviewers"]}]})
    background()
    assert "new" in told(mailoutbox, "Approval needed")
    assert not Review.objects.get(pk=review["id"]).stranded


@pytest.mark.parametrize("cause", ["requester", "away", "quorum"])
def test_a_review_that_opens_with_too_few_approvers_is_reported(
    rules, agent, reviewer, administrator, background, mailoutbox, cause
):
    rules(ask(approvers={"reviewers": 2 if cause == "quorum" else 1}))
    if cause == "away":
        reviewer.browser.post("/account/away/", {"back_on": "2999-01-01"})

    refund(agent, 5, on_behalf_of="rita" if cause == "requester" else "")
    background()

    assert told(mailoutbox, "Nobody can decide") == ["ada"]


def test_a_review_passed_to_a_named_person_is_theirs_alone_to_add(
    rules, agent, reviewer, background, mailoutbox
):
    expert = cast.person("eve")
    review, other = agent.propose(), agent.propose()

    reviewer.browser.post(review["url"], {"pass_to": "Eve@example.com", "pass_reason": "You know her."})
    background()

    assert expert.account.has_perm("reviews.decide_review", Review.objects.get(pk=review["id"]))
    assert told(mailoutbox, "Passed to you") == ["eve"]
    assert inbox(reviewer) == [other["id"]]
    assert "Passed to you" in expert.browser.get("/account/requests/").text
    assert (expert.approve(other).status_code, expert.approve(review)["state"]) == (404, "approved")


def test_passing_cannot_multiply_a_seat_or_reach_the_requester(rules, agent, reviewer):
    first, second, _ = cast.person("e1"), cast.person("e2"), cast.person("sam")
    rules(ask(approvers={"reviewers": 2}))
    review = refund(agent, 5, on_behalf_of="sam")
    assert (
        reviewer.act(review, "pass", to="sam").status_code
        == reviewer.act(review, "pass", to="x").status_code
        == 400
    )

    reviewer.act(review, "pass", to="e1").expect(200)
    first.approve(review).expect(200)
    reviewer.act(review, "pass", to="e2").expect(200)

    assert [second.approve(review)["state"], reviewer.approve(review)["state"]] == ["pending", "pending"]


def test_a_rule_can_bar_the_agents_owner(rules, reviewer, colleague):
    rules(ask(bar_owner=True))
    review = refund(cast.agent("ritas-bot", owner=reviewer.account), 5)

    assert (reviewer.approve(review).expect(403)["code"], inbox(reviewer)) == ("owner", [])
    assert colleague.approve(review).status_code == 200


def test_an_escalation_to_someone_who_has_approved_already_settles_it(rules, agent, clock):
    dora = cast.person("dora", "finance", "directors")
    rules(ask(approvers={"finance": 2}, timeout=60, on_timeout="escalate", escalate_to={"directors": 1}))
    review = dora.approve(refund(agent, 5)).expect(200)
    clock.advance(seconds=61)

    assert (agent.get(review)["state"], agent.get(review)["decided_by"]) == ("approved", "dora")


def test_a_review_cannot_be_passed_to_someone_who_is_away(agent, reviewer, colleague):
    go_away(colleague)

    assert reviewer.act(agent.propose(), "pass", to="colin").status_code == 400


def test_whoever_comes_back_is_told_what_is_open(rules, agent, reviewer, clock, background, mailoutbox):
    cast.person("dee")
    rules(ask(timeout="30d"))
    go_away(reviewer, "dee")
    refund(agent, 5)
    background()
    clock.advance(days=3)

    background()
    background()

    assert told(mailoutbox, "Approval needed") == ["rita"]
    assert told(mailoutbox, "For you as deputy") == ["dee"]


def test_silence_does_not_complete_the_quorum_for_one_persons_edit(rules, agent, reviewer, clock):
    rules(ask(approvers={"reviewers": 2}, timeout=60, on_timeout="approve"))
    review = refund(agent, 5)
    reviewer.approve(review, arguments=review["arguments"] | {"amount": 5000}).expect(200)

    clock.advance(seconds=61)

    assert agent.get(review)["state"] == "expired"
