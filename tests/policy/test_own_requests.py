"""`requester_may_approve` holds only where the server itself verified the requester."""

import pytest

from tests.policy.building import ask, refund
from tests.workflows.building import agent_step

OWN = ask(tools=["agent:worker", "refund"], requester_may_approve=True)


def test_a_person_can_approve_a_step_of_their_own_run(play, rules, reviewer):
    rules(OWN)
    run = play(agent_step("a"), by=reviewer)

    reviewer.approve(run.review("a")).expect(200)

    assert run()["state"] == "completed"


def test_it_never_applies_to_someone_who_is_only_named(play, rules, agent, reviewer, colleague):
    rules(OWN)
    by_an_agent = play(agent_step("a"), on_behalf_of="rita")
    by_a_colleague = play(by=colleague, on_behalf_of="rita")
    reviews = [by_an_agent.review("a"), by_a_colleague.review("a"), refund(agent, 5, on_behalf_of="rita")]

    assert [reviewer.approve(review).expect(403)["code"] for review in reviews] == ["requester"] * 3


def test_it_ends_when_the_rule_drops_it(play, rules, reviewer):
    rules(OWN)
    review = play(agent_step("a"), by=reviewer).review("a")

    rules(OWN | {"requester_may_approve": False})

    assert reviewer.approve(review).expect(403)["code"] == "requester"


@pytest.mark.parametrize(
    ("gate", "status"),
    [({}, 403), ({"approver_role": "reviewers"}, 403), ({"allow_self_approval": True}, 200)],
)
def test_it_opens_a_steps_own_gate_only_if_the_step_allows_that(play, rules, reviewer, gate, status):
    rules(OWN)

    review = play(agent_step("a", requires_approval=True, **gate), by=reviewer).review("a")

    assert reviewer.approve(review).status_code == status
