"""A workflow's steps meet today's policy and tools too, also those that were queued with no review."""

import pytest

from tests.policy.building import allow, ask, deny
from tests.support import cast, commands
from tests.support.endpoint import Raw
from tests.workflows.building import agent_step, gate

WORKER = ["agent:worker"]


@pytest.fixture
def stopped(db):
    """Holds steps that call the agent, so that a test can change things while they are queued."""

    class Stopped:
        def __enter__(self):
            commands.run("stop", "--agent", "worker")

        def __exit__(self, *details):
            commands.run("stop", "--lift", "--agent", "worker")

    return Stopped()


@pytest.mark.parametrize(("rule", "state"), [(deny, "rejected"), (ask, "waiting"), (allow, "completed")])
def test_a_queued_step_without_a_review_is_judged_before_it_runs(play, rules, stopped, endpoint, rule, state):
    with stopped:
        run = play(agent_step("a"))
        assert "This affects 1 open call" in rules(rule(tools=WORKER))

    assert (run()["state"], len(endpoint.received)) == (state, state == "completed")


def test_a_step_whose_approval_is_void_gets_a_new_review(play, rules, stopped, reviewer, endpoint):
    frank = cast.person("frank", "finance")
    with stopped:
        run = play(agent_step("a", requires_approval=True, input={"amount": 9}))
        first = reviewer.approve(run.review("a"), arguments={"amount": 5}).expect(200)
        rules(ask(tools=WORKER, approvers={"finance": 1}))

    second = run.review("a", frank)
    assert reviewer.get(first)["execution"]["void_reason"] == "policy_changed"
    assert (second["state"], second["arguments"], endpoint.received) == ("pending", {"amount": 5}, [])
    frank.approve(second).expect(200)
    assert (run()["state"], endpoint.bodies("worker")) == ("completed", [{"amount": 5}])


def test_an_approved_step_does_not_follow_its_agent_to_another_address(
    play, apply, stopped, reviewer, endpoint
):
    with stopped:
        run = play(agent_step("a", requires_approval=True))
        first = reviewer.approve(run.review("a")).expect(200)
        apply({"agents": [{"name": "worker", "runs": endpoint.runs("elsewhere")}]})

    assert (run()["state"], endpoint.received) == ("waiting", [])
    assert reviewer.get(first)["execution"]["void_reason"] == "tool_changed"


def test_a_pending_step_that_is_now_denied_ends_as_rejected(play, rules, agent):
    run = play(agent_step("a", requires_approval=True))

    rules(deny(tools=WORKER))

    assert "Policy denies this call" in agent.run({"id": run.id})["error"]


@pytest.mark.parametrize("now", [[], [allow(tools=WORKER)], [deny(tools=["other"])]])
def test_a_steps_own_gate_stands(play, rules, clock, now):
    keys = {"approver_role": "finance", "approval_timeout_seconds": 60, "on_timeout": "escalate"}
    rules(allow(tools=WORKER, name="before"))
    run = play(agent_step("a", requires_approval=True, escalate_to="reviewers", **keys))
    clock.advance(seconds=61)
    before = run.review("a")

    assert "This affects 0 open calls." in rules(*now)
    assert run.review("a") == before


def test_an_approval_step_is_no_call_and_is_left_alone(play, rules):
    run = play(gate("ok"))

    assert "This affects 0 open calls." in rules(deny())
    assert run()["state"] == "waiting"


@pytest.mark.parametrize("gated", [True, False])
@pytest.mark.parametrize("change", ["deny", "move", "not idempotent"])
def test_a_refused_retry_after_an_unclear_attempt_is_unknown(
    play, rules, apply, reviewer, endpoint, clock, gated, change
):
    endpoint.answers["worker"] = Raw(504)
    apply({"agents": [{"name": "worker", "idempotent": True}]})
    run = play(agent_step("a", requires_approval=gated))
    if gated:
        reviewer.approve(run.review("a")).expect(200)
        run()

    if change == "deny":
        rules(deny(tools=WORKER))
    elif change == "not idempotent":
        apply({"agents": [{"name": "worker", "idempotent": False}]})
    else:
        apply({"agents": [{"name": "worker", "runs": endpoint.runs("elsewhere")}]})
    clock.advance(seconds=2)

    assert (run()["steps"]["a"]["state"], len(endpoint.received)) == ("unknown", 1)


@pytest.mark.parametrize("event", ["cancel", "deactivate"])
def test_an_approved_call_that_may_have_run_is_never_recorded_as_failed(
    play, apply, agent, reviewer, endpoint, clock, event
):
    endpoint.answers["worker"] = Raw(504)
    apply({"agents": [{"name": "worker", "idempotent": True}]})
    run = play(agent_step("a", requires_approval=True))
    reviewer.approve(run.review("a")).expect(200)
    run()

    if event == "cancel":
        agent.on_run({"id": run.id}, "cancel").expect(200)
    else:
        apply({"agents": [{"name": "worker", "active": False}]})
    clock.advance(seconds=2)

    assert (run.review("a")["execution"]["state"], len(endpoint.received)) == ("unknown", 1)


@pytest.mark.parametrize("escalated", [False, True])
def test_one_vote_does_not_fill_both_a_gates_seat_and_a_new_rules(
    play, rules, stopped, endpoint, clock, escalated
):
    beth = cast.person("beth", "finance", "directors", "security")
    keys = {"approval_timeout_seconds": 60, "on_timeout": "escalate", "escalate_to": "directors"}
    with stopped:
        run = play(agent_step("a", requires_approval=True, approver_role="finance", **keys))
        clock.advance(seconds=61 * escalated)
        beth.approve(run.review("a", beth)).expect(200)
        rules(ask(tools=WORKER, approvers={"security": 1}))

    assert (run.review("a", beth)["approvers"], endpoint.received) == ({"finance": 1, "security": 1}, [])


def test_a_new_allow_rule_lets_a_retry_go_on(play, rules, apply, endpoint, clock):
    endpoint.answers["worker"] = iter([Raw(504), {}])
    apply({"agents": [{"name": "worker", "idempotent": True}]})
    run = play(agent_step("a"))

    rules(allow(tools=WORKER))
    clock.advance(seconds=2)

    assert run()["state"] == "completed"


@pytest.mark.parametrize(("then", "state"), [("elsewhere", "succeeded"), ("worker", "unknown")])
def test_a_retry_goes_only_where_the_unclear_attempt_went(play, apply, stopped, endpoint, clock, then, state):
    endpoint.answers["elsewhere"] = iter([Raw(504), {}])
    with stopped:
        run = play(agent_step("a"))
        apply({"agents": [{"name": "worker", "idempotent": True, "runs": endpoint.runs("elsewhere")}]})
    run()

    apply({"agents": [{"name": "worker", "runs": endpoint.runs(then)}]})
    clock.advance(seconds=2)

    assert (run()["steps"]["a"]["state"], endpoint.calls("worker")) == (state, [])
