import pytest

from tests.policy.building import ask, refund


@pytest.fixture
def held(rules, agent, reviewer):
    rules(ask(undo="10s", timeout=5))
    return reviewer.approve(refund(agent, 5, run_id="r"), reason="Fine.", auto_approve="run").expect(200)


def test_within_the_window_it_stays_pending_and_cannot_expire_or_be_claimed(held, agent, clock):
    clock.advance(seconds=7)
    assert (agent.get(held)["state"], agent.claim(held).status_code) == ("pending", 409)
    assert held["release_at"]
    assert refund(agent, 6, run_id="r")["state"] == "pending"

    clock.advance(seconds=4)

    released = agent.claim(held).expect(200)
    assert (released["decided_by"], released["reason"], released["release_at"]) == ("rita", "Fine.", None)
    assert refund(agent, 7, run_id="r")["state"] == "approved"


def test_an_undo_takes_back_the_vote_and_its_grant(held, agent, reviewer, colleague, clock):
    assert colleague.act(held, "undo").status_code == colleague.approve(held).status_code == 409

    undone = reviewer.act(held, "undo").expect(200)
    clock.advance(seconds=60)

    assert (undone["votes"], agent.get(held)["state"]) == ([], "expired")
    assert refund(agent, 6, run_id="r")["state"] == "pending"
    assert agent.events(held)[1:3] == ["review.voted", "review.undone"]


def test_an_undo_after_the_window_is_refused_even_if_no_sweep_has_run(held, reviewer, clock):
    clock.advance(seconds=11)

    assert reviewer.act(held, "undo").expect(409)["state"] == "approved"


def test_a_rejection_within_the_window_wins(held, agent, colleague, clock):
    colleague.reject(held).expect(200)
    clock.advance(seconds=11)

    assert agent.get(held)["state"] == "rejected"


def test_after_an_undo_a_timeout_no_longer_approves(rules, agent, reviewer, clock):
    rules(ask(undo="10s", timeout=5, on_timeout="approve"))
    review = reviewer.approve(refund(agent, 5), arguments={"amount": 5000}).expect(200)
    clock.advance(seconds=7)

    reviewer.act(review, "undo").expect(200)

    assert agent.get(review)["state"] == "pending"
    clock.advance(minutes=1)
    assert agent.get(review)["state"] == "expired"


def test_a_cancel_within_the_window_ends_the_grant_that_came_with_the_vote(held, agent, clock):
    agent.act(held, "cancel").expect(200)
    clock.advance(seconds=11)

    assert refund(agent, 9999, run_id="r")["state"] == "pending"


def test_a_vote_that_suffices_after_an_escalation_can_be_undone_too(rules, agent, reviewer, clock):
    route = {"approvers": {"reviewers": 2}, "on_timeout": "escalate", "escalate_to": {"reviewers": 1}}
    rules(ask(undo="10s", timeout=60, **route))
    review = reviewer.approve(refund(agent, 5)).expect(200)

    clock.advance(seconds=61)

    assert agent.get(review)["release_at"]
    assert reviewer.act(review, "undo").expect(200)["state"] == "pending"


def test_an_approval_does_not_take_effect_once_its_giver_has_lost_the_role(
    held, agent, colleague, apply, clock
):
    assert "Approved so far by <strong>rita" in colleague.browser.get(held["url"]).text
    apply({"users": [{"username": "rita", "roles": []}]})
    clock.advance(seconds=11)

    assert (agent.get(held)["state"], agent.events(held)[-1]) == ("pending", "review.reopened")
    assert agent.claim(held).status_code == 409
    assert "Approved so far" not in colleague.browser.get(held["url"]).text
    assert colleague.approve(held).expect(200)["release_at"]
