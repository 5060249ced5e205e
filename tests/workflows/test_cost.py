"""Round trips to the database are most of what a call costs, so their number must not creep up."""

from django.db import connection

from tests.policy.building import allow, refund
from tests.workflows.building import agent_step, gate
from workflows.engine import worker


def statements(work):
    work()  # Fills the caches, and notes the keys' use.
    sent = []
    with connection.execute_wrapper(lambda run, sql, *rest: sent.append(sql) or run(sql, *rest)):
        work()
    return [sql for sql in sent if "SAVEPOINT" not in sql]


def test_an_allowed_call_takes_5_statements(rules, agent):
    rules(allow())

    assert len(statements(lambda: refund(agent, 5, claim_id="c"))) == 5


def test_an_approval_cycle_takes_80_statements(define, agent, reviewer):
    define(agent_step("before"), gate("ask", notification_channel="none"), agent_step("after"))

    def cycle():
        run = agent.start("flow")
        worker.line.run_next()
        reviewer.approve(reviewer.get({"id": agent.run(run)["steps"]["ask"]["review_id"]})).expect(200)
        worker.line.run_next()
        assert agent.run(run)["state"] == "completed"

    assert len(statements(cycle)) == 80
