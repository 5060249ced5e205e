"""Round trips to the database are most of what a call costs, so their number must not creep up."""

import gc
import re
from collections import Counter

import pytest
from django.apps import apps
from django.db import connection

from core import snapshot
from core.db.rows import Row
from tests.policy.building import allow, refund
from tests.workflows.building import agent_step, gate
from workflows.models import Step

FLOW = [agent_step("before"), gate("ask", notification_channel="none"), agent_step("after")]
IS_POSTGRES = connection.vendor == "postgresql"  # It takes a transaction's writes as one statement.


def statements(work):
    work()  # Loads the snapshot of the configuration, and notes the keys' use.
    sent = []
    with connection.execute_wrapper(lambda run, sql, *rest: sent.append(sql) or run(sql, *rest)):
        work()
    # Savepoints stand in for BEGIN and COMMIT here. A wake-up is sent after the commit, on PostgreSQL only.
    return [sql for sql in sent if "SAVEPOINT" not in sql and "pg_notify" not in sql]


@pytest.mark.parametrize(("fresh_seconds", "on_postgres"), [(600, 3), (0, 4)])
def test_an_allowed_call_takes_at_most_5_statements(rules, agent, monkeypatch, fresh_seconds, on_postgres):
    monkeypatch.setattr(snapshot, "FRESH_SECONDS", fresh_seconds)
    rules(allow())

    assert len(statements(lambda: refund(agent, 5, claim_id="c"))) == (on_postgres if IS_POSTGRES else 5)


def test_an_allowed_call_leaves_nothing_of_itself_for_the_garbage_collector(rules, agent):
    rules(allow(when="args.amount < 100"))
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        refund(agent, 5, claim_id="c")
        gc.collect()
        left = {type(each).__name__ for each in gc.garbage}
    finally:
        gc.set_debug(0)
        gc.garbage.clear()

    assert not left & {"Reviews", "Review", "ProposedCall"}


def test_an_approval_cycle_of_five_requests_takes_at_most_44_statements(
    define, agent, reviewer, local_worker, monkeypatch
):
    monkeypatch.setattr(snapshot, "FRESH_SECONDS", 600)
    define(*FLOW)

    def cycle():
        run = agent.start("flow")
        local_worker.run_hinted()
        reviewer.approve(reviewer.get({"id": agent.run(run)["steps"]["ask"]["review_id"]})).expect(200)
        local_worker.run_hinted()
        assert agent.run(run)["state"] == "completed"

    assert len(statements(cycle)) == (27 if IS_POSTGRES else 44)


def test_a_decision_reads_and_writes_each_row_once(define, agent, reviewer, local_worker):
    define(*FLOW)
    runs = [agent.start("flow"), agent.start("flow")]
    local_worker.run_hinted()
    reviews = [agent.run(run)["reviews"][0] for run in runs]

    sent = statements(lambda: reviewer.approve(reviews.pop()).expect(200))

    writes = Counter(re.findall(r'(?:INSERT INTO|UPDATE) "(\w+)"', " ".join(sent)))
    assert writes == {
        "reviews_vote": 1,
        "reviews_review": 1,
        "workflows_run": 1,
        "workflows_step": 2,
        "calls_call": 1,
        "audit_event": 1,
    }
    assert sum(sql.startswith("SELECT") for sql in sent) == 6


def test_a_decision_in_a_long_workflow_reads_only_the_steps_that_move(define, agent, reviewer, monkeypatch):
    define(*(gate(f"s{n}", notification_channel="none") for n in range(100)))
    [review], read, from_db = agent.start("flow")["reviews"], [], Step.from_db
    monkeypatch.setattr(Step, "from_db", lambda *row: read.append(step := from_db(*row)) or step)

    reviewer.approve(review).expect(200)

    assert [step.name for step in read] == ["s0", "s1"]


@pytest.mark.parametrize("model", [each for each in apps.get_models() if issubclass(each, Row)])
def test_rows_that_refer_to_a_row_are_found_by_an_index(db, model):
    """Writes that are left for later come in any order. SQLite then looks for each new row's children."""
    links = [
        each for each in model._meta.get_fields(include_hidden=True) if each.auto_created and each.is_relation
    ]
    with connection.cursor() as cursor:
        for link in links:
            if not link.many_to_many and link.field.db_constraint:
                indexes = connection.introspection.get_constraints(cursor, link.related_model._meta.db_table)
                firsts = [each["columns"][0] for each in indexes.values() if each["index"] or each["unique"]]
                assert link.field.column in firsts, link
