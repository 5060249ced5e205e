import csv
import io
import json

import pytest
from django.core.management import CommandError
from django.db import connection

from audit import chain
from audit.models import Event
from tests.support import cast, commands


def test_an_export_follows_the_search_and_its_cells_stay_text(administrator, reviewer):
    cast.agent("=HYPERLINK(1)").propose("wire")
    cast.agent("other").propose("email")

    def export(name, person=administrator):
        reply = person.browser.get(f"/admin/audit/event/export.{name}?q=wire")
        return b"".join(reply.streaming_content).decode("utf-8-sig") if reply.streaming else reply.status_code

    [row] = csv.DictReader(io.StringIO(export("csv")))
    assert (row["actor_name"], json.loads(row["data"])["tool"]) == ("'=HYPERLINK(1)", "wire")
    assert json.loads(export("jsonl"))["actor_name"] == "=HYPERLINK(1)"
    assert export("csv", reviewer) == 403
    assert len(commands.run("audit", "export").splitlines()) == Event.objects.count()


@pytest.mark.parametrize(
    ("statements", "said"),
    [
        (["UPDATE audit_event SET actor_name = 'eve' WHERE id = {middle}"], "was altered"),
        (["UPDATE audit_event SET data = '[]', sealed = false WHERE id = {middle}"], "was altered"),
        (["DELETE FROM audit_event WHERE id = {middle}"], "was removed"),
        (["DELETE FROM audit_event WHERE id = {last}"], "was removed"),
        (
            [
                "DELETE FROM audit_event WHERE id = {middle}",
                "DELETE FROM audit_link WHERE event_id = {middle}",
            ],
            "gap",
        ),
        (
            ["DELETE FROM audit_event WHERE id = {last}", "DELETE FROM audit_link WHERE event_id = {last}"],
            "cut short",
        ),
    ],
)
def test_verify_finds_an_altered_or_removed_event(agent, reviewer, background, statements, said):
    reviewer.approve(agent.propose())
    background()
    assert not Event.objects.filter(sealed=False).exists()
    head = commands.run("audit", "verify").split()[-1]
    *_, middle, last = Event.objects.values_list("pk", flat=True)

    with connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement.format(middle=middle, last=last))

    with pytest.raises(CommandError, match="tampered with"):
        commands.run("audit", "verify", "--head", head)
    assert said in " ".join(chain.faults(head))


def test_the_list_is_filtered_and_found_by_a_subjects_id(agent, reviewer, administrator):
    review, _ = agent.propose(), agent.propose()
    reviewer.approve(review).expect(200)

    def types(query):
        page = administrator.browser.get(f"/admin/audit/event/?{query}")
        return [event.type for event in page.context["found"].events]

    assert types(f"q={review['id']}") == ["review.approved", "review.created"]
    assert types("subject_type=review&actor_kind=agent") == ["review.created"] * 2
