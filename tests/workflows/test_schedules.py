"""Schedules, and the form that starts a run."""

import re
from datetime import UTC, datetime, timedelta

import pytest
import time_machine
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError

from attachments.models import Attachment
from audit.actors import COMMAND_LINE
from reviews.services import stops
from tests.policy.building import ask
from tests.support import cast
from tests.support.pages import field_errors, hidden_fields, words
from tests.workflows.building import gate, sub
from workflows import cron
from workflows.models import Run, Schedule, Workflow
from workflows.services import schedules

MONDAY = datetime(2027, 1, 4, 7, 0, tzinfo=UTC)
WEEKDAYS = {"cron": "0 9 * * MON-FRI", "timezone": "Europe/Berlin"}


@pytest.fixture
def owner(db):
    return cast.person("olive", "operators")


@pytest.fixture
def travel():
    with time_machine.travel(MONDAY) as traveller:
        yield lambda **later: traveller.shift(timedelta(**later))


@pytest.fixture
def schedule(apply, owner, travel):
    def save(schedule=WEEKDAYS, *, steps=None, **entry):
        entry = {"name": "flow", "owner": "olive", "definition": {"steps": steps or [gate("ok")]}} | entry
        return apply({"workflows": [entry | ({"schedule": schedule} if schedule else {})]})

    return save


def times():
    return [f"{run.scheduled_for:%a %H:%M}" for run in Run.objects.order_by("created_at")]


def page():
    return Workflow.objects.get(name="flow").get_absolute_url()


def test_each_time_starts_one_run_in_the_owners_name(schedule, owner, travel, background):
    schedule(WEEKDAYS | {"input": {"n": 1}})
    background()
    assert owner.read("workflows/flow")["schedule"]["next_run_at"] == "2027-01-04T08:00:00Z"

    for later in [{"hours": 1}, {"seconds": 30}, {"days": 1}]:
        travel(**later)
        assert "Nothing to change" in schedule(WEEKDAYS | {"input": {"n": 1}})
        background()
        schedules._start_if_due(Schedule.objects.get().pk)  # A second beat, which saw it due too.

    assert times() == ["Mon 08:00", "Tue 08:00"]
    assert {(run["started_by"], run["input"]["n"]) for run in owner.read("runs")["results"]} == {("olive", 1)}


def test_after_an_outage_only_the_latest_time_runs(schedule, travel, background):
    schedule()

    travel(days=6)
    background()

    assert times() == ["Fri 08:00"]


@pytest.mark.parametrize(
    ("expression", "day", "expected"),
    [
        ("30 2 * * *", "2027-03-27", ["01:00"]),  # 2:30 does not exist, so it runs at 3:00.
        ("0,30 2,3 * * *", "2027-03-27", ["01:00", "01:30"]),
        ("30 2 * * *", "2027-10-30", ["00:30"]),  # 2:30 comes twice.
        ("30 * * * *", "2027-10-30", ["23:30", "00:30", "01:30", "02:30"]),
    ],
)
def test_the_days_when_clocks_change(expression, day, expected):
    start, zone = datetime.fromisoformat(f"{day}T23:00Z"), "Europe/Berlin"
    due, started = cron.next_after(expression, zone, start), []

    for now in (start + timedelta(minutes=minutes) for minutes in range(0, 240, 7)):
        if due <= now:
            started.append(f"{cron.latest(expression, zone, first=due, now=now):%H:%M}")
        due = cron.next_after(expression, zone, now)

    assert started == expected


def test_overlap_skip_waits_for_the_last_run_and_says_so_once(
    schedule, owner, reviewer, travel, background, smtp
):
    schedule(
        WEEKDAYS | {"overlap": "skip"}, steps=[gate("ok", timeout_seconds=10**6, notification_channel="none")]
    )
    for _ in range(3):
        travel(hours=1, days=bool(times()))
        background()
    assert "was skipped. Its last run is still open." in words(owner.browser.get(page()))
    assert [mail["Subject"] for mail in smtp.messages] == ["A scheduled run of flow did not start"]

    reviewer.approve(reviewer.pending()[0]).expect(200)
    travel(days=1)
    background()

    assert times() == ["Mon 08:00", "Thu 08:00"]


@pytest.mark.parametrize("cause", ["stop switch", "inactive"])
def test_a_time_is_skipped_while_stopped_or_after_the_owner_has_left(
    schedule, owner, administrator, travel, background, cause
):
    schedule()
    if cause == "inactive":
        owner.account.is_active = False
        owner.account.save()
    else:
        stops.stop(None, actor=COMMAND_LINE)

    travel(hours=2)
    background()
    stops.lift(None, actor=COMMAND_LINE)
    background()

    assert times() == []
    assert cause in words(administrator.browser.get(page()))


def test_it_is_paused_and_run_at_once_from_the_page(
    schedule, owner, administrator, reviewer, travel, background
):
    schedule(starters={"users": ["rita"]})
    assert "Mon 04 Jan, 09:00 in Europe/Berlin" in words(owner.browser.get(page()))
    for action in ("pause", "run"):
        reviewer.browser.post(page(), {"schedule": action})
    assert Schedule.objects.get().next_run_at
    assert not times()

    owner.browser.post(page(), {"schedule": "pause"})
    schedule(WEEKDAYS | {"cron": "0 10 * * *"})
    travel(days=1)
    background()
    for _ in range(2):
        administrator.browser.post(page(), {"schedule": "run", "idempotency_key": "click"})
    owner.browser.post(page(), {"schedule": "unpause"})
    background()

    assert [(run.started_by, run.on_behalf_of) for run in Run.objects.all()] == [("olive", "ada")]
    assert Schedule.objects.get().next_run_at == MONDAY + timedelta(days=1, hours=2)


def test_an_owner_with_no_role_can_use_the_page_and_a_stranger_cannot(schedule):
    nora, stranger = cast.person("nora"), cast.person("sam")
    schedule(owner="nora")

    shown = nora.browser.get(page())
    for action in ("run", "pause"):
        assert stranger.browser.post(page(), {"schedule": action}).status_code == 404
        nora.browser.post(page(), {"schedule": action})

    assert "Run now" in words(shown)
    assert "Its runs" not in words(shown)  # That list needs a role.
    assert (Schedule.objects.get().paused_by, len(times())) == ("nora", 1)
    assert page() in nora.browser.get(Run.objects.get().get_absolute_url()).text


def test_an_entry_without_a_schedule_removes_it(schedule):
    schedule()

    assert "schedule" in schedule(None)
    assert not Schedule.objects.exists()


@pytest.mark.parametrize(
    ("given", "entry", "message"),
    [
        ({"cron": "0 9 * *"}, {}, "schedule.cron: Wrong number of fields"),
        ({"cron": "0 25 * * *"}, {}, "schedule.cron: Bad hour"),
        (WEEKDAYS | {"timezone": "Europe/Berln"}, {}, "Europe/Berlin"),
        (WEEKDAYS, {"owner": None}, "Give the workflow one"),
        (
            WEEKDAYS,
            {"definition": {"steps": [gate("a")], "input_schema": {"required": ["n"]}}},
            "schedule.input",
        ),
        (None, {"definition": {"steps": [gate("a")], "schedule": WEEKDAYS}}, "Only an operator can set one"),
    ],
)
def test_a_wrong_schedule_is_refused(schedule, given, entry, message):
    with pytest.raises(CommandError, match=message):
        schedule(given, **entry)


def test_requester_may_approve_never_applies_to_a_scheduled_run(
    schedule, rules, define, endpoint, travel, background
):
    ops = cast.person("ops", "reviewers")
    rules(
        ask(tools=["pay"], requester_may_approve=True), tools=[{"name": "pay", "runs": endpoint.runs("pay")}]
    )
    pay = {"id": "pay", "type": "tool", "tool_name": "pay"}
    define(pay, name="inner")
    schedule(steps=[pay, sub("inside", "inner", depends_on=[])], owner="ops")

    travel(hours=2)
    background()
    ops.browser.post(page(), {"schedule": "run"})
    scheduled = [review for run in ops.read("runs?workflow=flow")["results"] for review in run["reviews"]]

    assert [ops.approve(review).status_code for review in scheduled] == [403] * 4
    ops.approve(ops.start("flow")["reviews"][0]).expect(200)


SCHEMA = {
    "type": "object",
    "required": ["amount", "scan"],
    "properties": {
        "amount": {"type": "number", "maximum": 100},
        "scan": {"type": "string"},
        "more": {"type": "array", "items": {"type": "string", "format": "attachment"}},
        "size": {"enum": [1, "1", None], "title": "<b>Size</b>"},
        "urgent": {"type": "boolean", "default": False},
        "note": {"type": "string"},
        "lines": {"type": "array", "items": {"type": "integer"}},
    },
}


@pytest.mark.parametrize(
    ("default", "shown"),
    [
        ("2027-03-01T09:00:30+01:00", "2027-03-01T08:00:30"),
        ("0001-01-01T00:00+01:00", None),
        ("soon", None),
        (5, None),
    ],
)
def test_the_start_form_shows_a_times_default_in_utc(define, administrator, default, shown):
    due = {"type": "string", "format": "date-time", "default": default}
    define(gate("ok"), input_schema={"properties": {"due": due}})

    form = administrator.browser.get(page()).text

    assert re.search(r'name="input.due"(?: value="(.*?)")?', form)[1] == shown
    assert "A date and time, such as" not in form


def test_the_start_form_is_built_from_the_schema_and_loses_nothing_on_a_fault(
    define, administrator, reviewer
):
    define(gate("ok", attachments="{{workflow.input.scan}}"), input_schema=SCHEMA)
    browser = administrator.browser
    blank = browser.get(page())
    assert "multipart/form-data" in blank.text
    assert "<b>Size" not in blank.text
    typed = hidden_fields(blank) | {"input.size": '"1"', "input.urgent": "false", "input.note": "Zoë\r\n007"}

    scan = SimpleUploadedFile("März.txt", b"Total: 12.50")
    refused = browser.post(
        page(), typed | {"input.amount": "101", "input.lines": "[1, x]", "input.scan": scan}
    )
    assert len(field_errors(refused)) == 2
    assert "März.txt" in refused.text
    assert "007" in refused.text
    kept = str(Attachment.objects.get().pk)
    for _ in range(2):
        more = [SimpleUploadedFile(name, name.encode()) for name in "ab"]
        fixed = {"input.amount": "12.50", "input.scan.kept": kept, "input.more": more}
        assert browser.post(page(), typed | fixed).status_code == 302

    input = Run.objects.get().input
    assert (str(input.pop("amount")), len(input.pop("more"))) == ("12.50", 2)
    assert input == {"scan": kept, "size": "1", "urgent": False, "note": "Zoë\n007"}
    assert reviewer.pending()[0]["attachments"][0]["name"] == "März.txt"
    assert not Attachment.objects.filter(remove_at__isnull=False).exists()
