import pytest
from django.utils import timezone

from operations import recovery
from tests.support import commands


@pytest.mark.parametrize("route", [{"on_timeout": "approve"}, {"undo": "30s"}])
def test_after_a_restore_no_pending_review_approves_itself(rules, agent, reviewer, clock, background, route):
    rules({"name": "r", "effect": "review", "timeout": "1h", **route})
    review, taken_at = agent.propose(), timezone.now()
    if "undo" in route:
        reviewer.approve(review).expect(200)
    clock.advance(hours=2)

    recovery.mark_open_work_unknown(taken_at)

    background()
    assert [each["id"] for each in reviewer.pending()] == [review["id"]]
    assert agent.events(review)[-1] == "review.postponed"
    clock.advance(hours=2)
    assert agent.get(review)["state"] == "expired"


def test_a_grant_goes_with_the_approval_that_a_restore_takes_back(rules, agent, reviewer, colleague, clock):
    rules({"name": "r", "effect": "review", "undo": "30s"})
    review = reviewer.approve(agent.propose(run_id="r"), auto_approve="run").expect(200)

    recovery.mark_open_work_unknown(timezone.now())
    commands.run("stop", "--lift")
    colleague.approve(review).expect(200)
    clock.advance(seconds=31)

    assert agent.get(review)["state"] == "approved"
    assert agent.propose(arguments={"amount": 99_999}, run_id="r")["state"] == "pending"
