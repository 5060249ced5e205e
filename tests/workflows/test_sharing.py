"""A worker's threads are shared between tools and callers, and a tool can limit its own calls."""

import pytest

from calls import executor, making
from tests.policy.building import allow
from tests.support import cast, commands
from tests.workflows.building import agent_step, call, gate


@pytest.fixture
def under_way(db):
    """Starts calls as a worker's threads would, and leaves them running. Returns all that are."""

    class UnderWay(list):
        def fill(self):
            while isinstance(found := executor.lease_next(), tuple):
                executor.slots.occupy(found[1])
                self.append(found)
            return [lease.call.target for lease, _ in self]

        def finish_oldest(self):
            lease, slot = self.pop(0)
            making.report(lease.call, {})
            executor.slots.release(slot)
            return lease.call

    return UnderWay()


@pytest.fixture
def serve(rules, endpoint):
    def load(*names, **keys):
        rules(allow(), tools=[{"name": name, "runs": endpoint.runs(name), **keys} for name in names])

    return load


def test_slow_tools_leave_threads_for_a_quick_one(serve, agent, under_way):
    serve("slow", "slower", "quick")
    for tool in ("slow", "slower"):
        for number in range(12):
            agent.propose(tool, {"n": number})
        under_way.fill()

    cast.agent("other").propose("quick")

    assert under_way.fill() == ["slow"] * 8 + ["slower"] * 4 + ["quick"]


def test_callers_of_one_tool_take_turns(serve, agent, under_way):
    serve("pay", max_parallel=1)
    for number in range(5):
        agent.propose("pay", {"n": number})
    under_way.fill()
    other = cast.agent("other")
    other.propose("pay")

    under_way.finish_oldest()
    under_way.fill()

    assert under_way.finish_oldest().caller == f"agent {other.account.pk}"


def test_a_limit_covers_steps_and_agents_calls_together(serve, define, agent, under_way, local_worker):
    serve("pay", max_parallel=2)
    define({"id": "pay", "type": "tool", "tool_name": "pay"})
    agent.propose("pay"), agent.start("flow"), agent.start("flow")

    assert under_way.fill() == ["pay"] * 2
    under_way.finish_oldest()
    assert under_way.fill() == ["pay"] * 2
    under_way.finish_oldest()
    assert under_way.fill() == ["pay"]


def test_a_free_worker_takes_a_call_in_the_transaction_that_queues_it(define, agent, endpoint, local_worker):
    define(agent_step("a"))

    run = agent.start("flow")

    assert (run["steps"][0]["state"], endpoint.received) == ("running", [])
    local_worker.run_hinted()
    assert (agent.run(run)["state"], len(endpoint.received)) == ("completed", 1)


def test_a_free_worker_starts_nothing_that_the_same_transaction_cancels(
    define, agent, endpoint, local_worker
):
    define(call("a"), agent_step("broken", depends_on=[], input={"x": "{{workflow.input.missing}}"}))

    run = agent.start("flow")
    local_worker.run_hinted()

    assert (agent.run(run)["steps"]["a"]["state"], endpoint.received) == ("cancelled", [])


def test_a_free_worker_starts_nothing_during_a_stop(play, reviewer, endpoint, local_worker):
    run = play(gate("ok"), agent_step("a"))
    commands.run("stop")

    reviewer.approve(run.review("ok")).expect(200)

    assert (run()["steps"]["a"]["state"], endpoint.received) == ("queued", [])
    commands.run("stop", "--lift")
    assert run()["state"] == "completed"


def test_the_tests_notice_a_missing_hint(define, agent, background, monkeypatch):
    define(agent_step("a"))
    monkeypatch.setattr(executor.job, "hint", lambda: None)
    agent.start("flow")

    with pytest.raises(AssertionError, match="came with no hint"):
        background()
