"""The shortcuts through the ORM give what the long way gives."""

from contextlib import suppress
from datetime import datetime, timedelta
from uuid import UUID

from django.db import connection

from audit import trail
from audit.actors import SYSTEM
from audit.models import Event
from core.db.prepared import Prepared
from core.db.transactions import atomic
from reviews.models import Review


def test_a_prepared_query_answers_like_the_plain_one_for_any_arguments(agent):
    def build(tool: str, other_than: UUID, since: datetime, agent_id: int):
        found = Review.objects.filter(created_at__gte=since, agent=agent_id, tool=tool)
        return found.exclude(pk=other_than).order_by("created_at")

    prepared, tools = Prepared(build), ["refund", "refund", "100%s ' OR 1=1 --", "refund"]
    ids = [agent.propose(tool, {"n": n})["id"] for n, tool in enumerate(tools)]
    second = Review.objects.get(pk=ids[1]).created_at

    sizes = set()
    for tool in tools:
        for other_than in [ids[0], UUID(ids[1])]:
            for since in [second, second - timedelta(days=1), second + timedelta(microseconds=1)]:
                arguments = tool, other_than, since, agent.account.pk
                rows = prepared(*arguments)
                assert [(r.pk, r.arguments) for r in rows] == [(r.pk, r.arguments) for r in build(*arguments)]
                sizes.add(len(rows))
    assert sizes == {1, 2}
    assert prepared("refund", ids[0], second, None) == []


def test_a_save_writes_what_was_assigned_and_no_old_payload(agent):
    review = Review.objects.get(pk=agent.propose()["id"])
    Review.objects.update(reason="theirs")
    review.refresh_from_db(fields=["reason"])
    review.reason, review.context = "", {"new": 1}

    sent = []
    with connection.execute_wrapper(lambda run, sql, *rest: sent.append(sql) or run(sql, *rest)):
        review.save()
        review.save()

    [update] = sent
    assert "arguments" not in update
    assert Review.objects.values_list("reason", "context").get() == ("", {"new": 1})


def test_a_prepared_query_keeps_constants_and_related_rows(agent):
    agent.propose("100%s 'off'")
    agent.propose("refund")

    @Prepared
    def on_sale(agent_id: int):
        return Review.objects.filter(tool="100%s 'off'", agent=agent_id).select_related("agent", "starter")

    [review] = on_sale(agent.account.pk)
    assert (review.tool, review.agent.name, review.starter) == ("100%s 'off'", "support-bot", None)


def test_events_keep_their_order_and_go_with_a_savepoint_that_is_rolled_back(agent):
    def record(name):
        trail.record(name, agent.account, actor=SYSTEM)

    with atomic():
        record("first")
        with suppress(KeyError), atomic():
            record("undone")
            with atomic():
                record("undone too")
            raise KeyError
        for number in range(20):
            record(f"many {number}")
        trail.record_now("last", agent.account, actor=SYSTEM)

    types = [event.type for event in Event.objects.about(agent.account).filter(actor_kind=SYSTEM.kind)]
    assert types[types.index("first") :] == ["first", *(f"many {number}" for number in range(20)), "last"]
