"""The configuration in memory is never older than the database's."""

import re
from contextlib import suppress
from contextvars import Context

import pytest
from django.db import connection

from accounts import directory
from accounts.models import Role, User
from core import snapshot
from core.db.transactions import atomic
from reviews import agent_subjects
from reviews.models import PolicyVersion
from reviews.policy import versions
from tests.policy.building import allow, deny, refund
from tests.support import commands


@pytest.mark.parametrize("part", snapshot.parts, ids=lambda part: part.load.__qualname__)
def test_a_part_reads_only_the_tables_that_it_declares(db, part):
    sent = []
    with connection.execute_wrapper(lambda run, sql, *rest: sent.append(sql) or run(sql, *rest)):
        part.load()

    assert {table for sql in sent for table in re.findall(r'(?:FROM|JOIN) "(\w+)"', sql)} <= part.tables
    assert sent


def test_a_stop_a_policy_and_a_removed_role_take_effect_on_the_next_request(rules, agent, reviewer):
    pending = refund(agent, 5)
    rules(allow())
    assert refund(agent, 6)["state"] == "approved"

    rules(deny(when="args.amount == 7"))
    assert refund(agent, 7)["state"] == "rejected"
    reviewer.get(pending)
    with connection.cursor() as cursor:  # As an earlier release would, which knows of no snapshot.
        cursor.execute(f"DELETE FROM {User.groups.through._meta.db_table}")
    assert reviewer.approve(pending).status_code == 404
    commands.run("stop")
    assert agent.post("reviews", tool="refund", arguments={}).expect(409)["code"] == "stopped"


@pytest.mark.parametrize("is_checked_first", [True, False])
def test_a_change_that_is_rolled_back_leaves_nothing_in_memory(db, is_checked_first):
    Role.objects.create(name="kept")
    with suppress(KeyError), atomic():
        if is_checked_first:
            snapshot.generation()
        Role.objects.create(name="undone")
        assert "undone" in directory.role_ids()
        raise KeyError

    assert "undone" not in directory.role_ids()


def test_without_its_triggers_nothing_is_kept(db):
    snapshot.stop_watching()
    directory.role_ids()
    Role.objects.create(name="new")

    assert "new" in directory.role_ids()
    assert not snapshot.is_watching()


def test_a_call_that_is_judged_while_the_policy_changes_is_judged_again(rules, agent, monkeypatch):
    rules(allow())
    judge_new = agent_subjects.judge_new

    def judge_and_lose_a_race(*call, **details):
        verdict = judge_new(*call, **details)
        # Another process saves a policy, and another thread of this one loads it.
        PolicyVersion.objects.create(number=2, document={"rules": [deny()]})
        Context().run(versions.current)
        return verdict

    monkeypatch.setattr(agent_subjects, "judge_new", judge_and_lose_a_race)
    review = refund(agent, 5)

    assert review["state"] == "approved"
    assert agent.claim(review).expect(409)["code"] == "approval_void"
