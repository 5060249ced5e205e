"""The two shortcuts through the ORM give what the long way gives."""

from datetime import datetime, timedelta
from uuid import UUID

from django.db import connection
from django.test.utils import CaptureQueriesContext

from core.db.prepared import Prepared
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

    with CaptureQueriesContext(connection) as queries:
        review.save()
        review.save()

    [update] = queries
    assert "arguments" not in update["sql"]
    assert Review.objects.values_list("reason", "context").get() == ("", {"new": 1})
