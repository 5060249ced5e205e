import pytest

from tests.policy.building import allow, ask, refund
from tests.support import cast

TOOL = {"name": "refund", "identity": ["order_id"]}
SMALL = allow(when="args.amount < 100")


def test_the_same_call_again_gets_the_first_reason_and_bothers_nobody(
    agent, reviewer, background, mailoutbox
):
    reviewer.reject(agent.propose("refund", {"a": 1, "b": 20}), reason="Sale item.")

    body = b'{"tool": "refund", "arguments": {"b": 2e1, "a": 1.0}, "idempotency_key": "%d"}'
    repeats = [agent.post("reviews", body % number).expect(201) for number in range(50)]
    background()

    assert {(each["state"], each["reason"]) for each in repeats} == {("rejected", "Sale item.")}
    assert "rejected this same call before" in repeats[0]["feedback"]["message"]
    assert (reviewer.pending(), mailoutbox) == ([], [])


@pytest.mark.parametrize("way_out", ["allow_retry", "window", "another agent"])
def test_the_no_has_its_limits(agent, reviewer, clock, way_out):
    reviewer.reject(agent.propose(), allow_retry=way_out == "allow_retry")
    clock.advance(hours=13)
    agent.propose()
    clock.advance(hours=13 if way_out == "window" else 0)

    assert (cast.agent("other") if way_out == "another agent" else agent).propose()["state"] == "pending"


def test_a_rejection_outlasts_a_new_allow_rule(rules, agent, reviewer):
    reviewer.reject(refund(agent, 5))
    rules(SMALL)

    assert refund(agent, 5)["state"] == "rejected"


def test_a_changed_call_goes_to_a_person_beside_the_earlier_one(rules, agent, reviewer):
    rules(SMALL, tools=[TOOL])
    reviewer.reject(refund(agent, 500), reason="Not our fault.")

    changed = refund(agent, 99)

    assert (changed["state"], refund(agent, 99, "A-2")["state"]) == ("pending", "approved")
    page = reviewer.browser.get(changed["url"])
    assert page.context["since_earlier"] == [{"path": "amount", "from": 500, "to": 99}]
    assert "Not our fault." in page.text


def test_a_rejection_sends_the_rest_of_that_tools_calls_in_the_run_to_a_person(rules, agent, reviewer):
    rules(SMALL)
    reviewer.reject(refund(agent, 500, run_id="r"))

    assert [refund(agent, 5, "A-2", run_id=run)["state"] for run in ("r", "other")] == ["pending", "approved"]


@pytest.mark.parametrize(
    ("outcome", "state"),
    [(None, "pending"), ("unknown", "pending"), ("succeeded", "approved"), ("failed", "approved")],
)
def test_a_twin_in_flight_or_unknown_goes_to_a_person(rules, agent, outcome, state):
    rules(SMALL, tools=[TOOL])
    first = refund(agent, 5, claim_id="c")
    if outcome:
        agent.report(first, "c", outcome).expect(200)

    assert refund(cast.agent("other"), 6)["state"] == state


def test_without_an_identity_equal_calls_pass_side_by_side(rules, agent):
    rules(SMALL)

    assert [refund(agent, 5)["state"] for _ in range(2)] == ["approved"] * 2


def test_a_timeout_does_not_approve_the_twin_of_a_rejected_call(rules, agent, reviewer, clock):
    rules(ask(timeout=60, on_timeout="approve"))
    first, twin = refund(agent, 5), refund(agent, 5)

    reviewer.reject(first)
    clock.advance(seconds=61)

    assert agent.get(twin)["state"] == "expired"


def test_a_call_that_was_edited_and_then_rejected_is_remembered(rules, agent, reviewer, colleague):
    rules(ask(approvers={"reviewers": 2}))

    colleague.reject(reviewer.approve(refund(agent, 500), arguments={"amount": 400}).json()).expect(200)

    assert refund(agent, 500)["state"] == "rejected"
