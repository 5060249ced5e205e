import pytest

from calls import executor
from tests.policy.building import allow, ask, refund
from tests.support import cast, commands
from tests.workflows.building import agent_step, call, gate


@pytest.mark.parametrize("target", [{}, {"agent": "support-bot"}])
def test_a_stop_refuses_calls_and_claims_until_lifted(agent, reviewer, administrator, target):
    other, review = cast.agent("other"), agent.propose()
    assert reviewer.post("stops", **target).status_code == agent.post("stops/lift").status_code == 403

    administrator.post("stops", reason="Runaway.", **target).expect(201)

    reviewer.approve(review).expect(200)
    assert "Runaway." in agent.claim(review).expect(409)["detail"]
    assert agent.post("reviews", tool="t", arguments={}).expect(409)["code"] == "stopped"
    assert other.post("reviews", tool="t", arguments={}).status_code == (201 if target else 409)
    assert "stop switch is on" in reviewer.browser.get("/admin/").text
    administrator.browser.post(
        "/admin/reviews/stop/", {"lift": "", "agent": agent.account.pk if target else ""}
    )
    assert agent.claim(review).status_code == 200
    assert administrator.read("stops")["results"] == []


@pytest.mark.parametrize("target", [[], ["--agent", "support-bot"], ["--agent", "worker"]])
def test_a_stop_holds_workflow_steps(play, reviewer, endpoint, clock, target):
    run = play(gate("ok"), agent_step("a"))

    commands.run("stop", *target)
    reviewer.approve(run.review("ok"))
    clock.advance(hours=1)

    assert "stop switch" in run()["steps"]["a"]["error"]
    assert endpoint.received == []
    clock.advance(seconds=30)
    assert not executor.run_next()
    commands.run("stop", "--lift", *target)
    assert (run()["state"], len(endpoint.received)) == ("completed", 1)


def test_a_stop_holds_a_call_that_the_server_would_make(rules, agent, endpoint, background, clock):
    rules(allow(), tools=[{"name": "refund", "runs": endpoint.runs("pay")}])
    refund(agent, 5)

    commands.run("stop")
    background()
    assert endpoint.received == []

    commands.run("stop", "--lift")
    background()
    assert len(endpoint.received) == 1


def test_hold_run_refuses_claims_in_that_run_while_its_review_is_open(rules, agent, reviewer):
    rules(allow(when="args.amount < 100"), ask(hold_run=True))
    holding = refund(agent, 500, run_id="r")

    held = refund(agent, 5, run_id="r", claim_id="c")

    assert held["execution"]["claimed_by_you"] is False
    assert agent.claim(held).expect(409)["code"] == "run_held"
    for free in [
        refund(agent, 5, run_id="s", claim_id="c"),
        refund(cast.agent("other"), 5, run_id="r", claim_id="c"),
    ]:
        assert free["execution"]["claimed_by_you"] is True
    reviewer.approve(holding)
    assert agent.claim(held).status_code == 200


def test_hold_run_holds_a_workflows_other_branches(rules, play, reviewer, endpoint, clock):
    rules(ask(tools=["agent:worker"], hold_run=True))
    run = play(agent_step("risky"), call("beside", depends_on=[]))
    assert endpoint.received == []

    reviewer.approve(run.review("risky"))
    clock.advance(seconds=5)

    assert run()["state"] == "completed"


def test_the_form_stops_nothing_until_something_is_chosen(agent, administrator):
    page = administrator.browser.post("/admin/reviews/stop/", {"agent": "", "reason": "Runaway."})

    assert "Choose an agent, or everything" in page.text
    assert "Runaway." in page.text
    assert administrator.read("stops")["results"] == []
    for chosen in (agent.account.pk, "everything"):
        administrator.browser.post("/admin/reviews/stop/", {"agent": chosen})
    assert len(administrator.read("stops")["results"]) == 2
