"""Today's code opens a release's database and its backup whole, and finishes the open work."""

import re
from contextlib import ExitStack
from itertools import product

import pytest
from standardwebhooks import Webhook

from tests.marketplace.building import decide, on_listing, reread, submit
from tests.release import calls, reading, upgrading
from tests.release.history import CLAIM_ID, CUSTOMERS, EXACT
from tests.support.waiting import until

pytestmark = pytest.mark.release

# Keep each backend's entries together: the undo window that the release opens lasts five minutes.
UPGRADES = {
    "sqlite": ("sqlite", None),
    "sqlite-backup-to-postgres": ("sqlite", "postgres"),
    "postgres": ("postgres", None),
    "postgres-backup-to-sqlite": ("postgres", "sqlite"),
}


@pytest.fixture(scope="module", params=UPGRADES)
def today(request, written_on, tmp_path_factory):
    """The tests share it, so each acts only on its own reviews and runs."""
    backend, restore_into = UPGRADES[request.param]
    written, folder = written_on(backend), tmp_path_factory.mktemp("today") / "site"
    with ExitStack() as cleanup:
        if restore_into:
            site = upgrading.restored(written, restore_into, folder, cleanup, "--nothing-ran-since")
        else:
            site = upgrading.in_place(written)
        cleanup.callback(site.kill)
        yield upgrading.Upgraded(written, site)


def test_the_release_left_things_in_every_state(today):
    api = today.written.api
    reviews = reading.reviews(api).values()
    runs = api["ada: runs"].values()

    def states(rows):
        return " ".join(sorted({row["state"] for row in rows}))

    ran = ["unclaimed", "claimed", "succeeded", "failed", "unknown", "void"]
    approved = {"action": ran, "step": ran, "question": ran[:1], "approval": ran[2:3], "submission": ran[2:3]}
    assert {(each["kind"], each["state"], each["execution"]["state"]) for each in reviews} == {
        *product(approved, ["pending"], ["unclaimed"]),
        *product(approved, ["rejected", "expired", "cancelled"], ["void"]),
        *((kind, "approved", execution) for kind in approved for execution in approved[kind]),
    }
    assert states(runs) == "blocked cancelled completed expired failed rejected running waiting"
    assert states(step for run in runs for step in run["steps"]) == (
        "blocked cancelled expired failed pending queued rejected running skipped succeeded unknown waiting"
    )
    assert states(api["ada: grants"].values()) == "active expired revoked"
    assert states(api["ada: marketplace/installations"].values()) == "active quarantined revoked"
    assert states(api["sue: marketplace/submissions"].values()) == (
        "approved cancelled changes_requested expired pending rejected revoked withdrawn"
    )
    assert any(each["purged_at"] for each in reviews)
    assert any(each["purged_at"] for each in runs)
    for way, case in product(calls.WAYS, calls.CASES.values()):
        has_arrived = case not in (calls.PARKED, calls.QUEUED) and case.tool != "offline"
        assert len(today.requests(way, case, among=today.written.requests)) == has_arrived, (way, case.name)


def test_the_api_returns_all_that_the_release_did(today):
    assert list(reading.losses(today.written.api, today.api)) == []


def test_a_runs_page_lists_the_same_attempts(today):
    assert [(1, "The reply was HTTP 503.")] in today.written.attempts.values()
    assert today.attempts == today.written.attempts


def test_the_pages_open(today):
    def likeness(review):
        keys = ("kind", "state", "rule", "version", "decided_by_kind", "purged_at", "release_at")
        return *(review[key] for key in keys), review["execution"]["state"], review["execution"]["by"]

    api = today.written.api
    one_of_each = {likeness(review): review for review in reading.reviews(api).values()}
    with reading.signed_in(today.site, "ada") as browser:
        for row in [*one_of_each.values(), *api["ada: marketplace/listings"].values()]:
            reading.page(browser, row["url"])
        for link in set(re.findall(r'href="(/admin/\w+/\w+/)"', reading.page(browser, "/admin/"))):
            reading.page(browser, link)
    with reading.signed_in(today.site, "sue") as browser:
        for url in {row["url"] for row in api["sue: marketplace/submissions"].values()}:
            reading.page(browser, url)


@pytest.mark.parametrize(
    "case", [*calls.RETRYING, *calls.IN_FLIGHT, calls.QUEUED], ids=lambda case: case.name
)
def test_an_open_call_is_finished_and_never_repeated_unsafely(today, case):
    for way in calls.WAYS:
        assert ending(today, way, case) == calls.ending(way, case), way

        requests = today.requests(way, case)
        assert [each.body for each in requests] == [calls.arguments(way, case)] * case.later_requests, way
        earlier = today.requests(way, case, among=today.written.requests)
        assert len({each.headers["Idempotency-Key"] for each in earlier + requests}) == 1, way


def ending(today, way, case):
    until(lambda: today.state(way, case) not in ("unclaimed", "claimed", "queued", "running"))
    return today.state(way, case)


def test_later_attempts_are_listed_after_the_releases(today):
    case = calls.CASES["always turned away"]
    ending(today, "step", case)
    run = today.calls["step", case.name]

    [listed] = reading.attempts(today.site, {run["id"]: run}).values()

    assert [number for number, _ in listed] == list(range(1, calls.MAX_ATTEMPTS + 1))


def test_parked_calls_run_once_the_stop_is_lifted_and_not_before(today):
    for way in calls.WAYS:
        ending(today, way, calls.QUEUED)  # Which was behind them.
        assert today.requests(way, calls.PARKED) == []

    today["ada"].post("stops/lift", agent="stopped-bot")

    for way in calls.WAYS:
        assert (ending(today, way, calls.PARKED), len(today.requests(way, calls.PARKED))) == ("succeeded", 1)


def test_a_held_call_runs_once_the_review_that_holds_it_is_decided(today):
    ending(today, "approved", calls.QUEUED)
    assert today.endpoint.calls("held") == []

    today["rita"].approve(today.reviews["holds its run"]).expect(200)

    until(lambda: today["ada"].get(today.reviews["held"])["execution"]["state"] == "succeeded")
    assert len(today.endpoint.calls("held")) == 1


def test_unknown_outcomes_can_be_settled_and_ended_calls_stay_ended(today):
    ada = today["ada"]
    for way in calls.AGENT_WAYS:
        ada.act(today.calls[way, "unknown"], "settle", status="succeeded").expect(200)
    for way in calls.STEP_WAYS:
        holder, _ = calls.step(ada, today.calls[way, "unknown"])
        ada.on_run(holder, "steps/call/settle", resolution="succeeded").expect(200)
        assert ada.run(today.calls[way, "unknown"], "?wait=30")["state"] == "completed"

    for way, case in product(calls.WAYS, calls.ENDED):
        ending(today, way, calls.QUEUED)  # The worker has had its chance by then.
        assert today.state(way, case) == ("failed" if case.ends == "failed" else "succeeded")
        assert today.requests(way, case) == []


VOTERS = {
    "pending": "rita",
    "secret": "rita",
    "sampled": "rita",
    "half a quorum": "finn",
    "edited": "fay",
    "passed on": "pat",
    "with a deputy": "dora",
    "escalated": "dora",
}


def as_released(today, review):
    return reading.reviews(today.written.api)[review["id"]]


@pytest.mark.parametrize("name", VOTERS)
def test_a_pending_review_is_approved_with_its_stored_hash_and_claimed(today, name):
    review = as_released(today, today.reviews[name])

    assert today[VOTERS[name]].approve(review).expect(200)["state"] == "approved"

    claimed = today["support-bot"].claim(review).expect(200)
    assert claimed["payload_hash"] == review["payload_hash"]
    assert claimed["arguments"] == today.written.api["support-bot: reviews"][review["id"]]["arguments"]


def test_a_question_can_be_answered(today):
    answered = today["rita"].approve(today.reviews["question"], answer={"colour": "blue"}).expect(200)

    assert answered["answer"] == {"colour": "blue"}


def test_an_undo_window_still_works(today):
    assert today["rita"].act(today.reviews["in an undo window"], "undo").expect(200)["release_at"] is None
    assert today["rita"].approve(today.reviews["undone"]).expect(200)["release_at"]


def test_every_unclaimed_approval_can_be_claimed_once(today):
    bot = today["support-bot"]
    unclaimed = [
        review
        for review in today.written.api["support-bot: reviews"].values()
        if (review["kind"], review["state"]) == ("action", "approved")
        and (review["execution"]["state"], review["execution"]["by"]) == ("unclaimed", "agent")
    ]

    assert {review["decided_by_kind"] for review in unclaimed} == {"person", "rule", "grant", "timeout"}
    for review in unclaimed:
        assert bot.claim(review).expect(200)["arguments"] == review["arguments"]
        assert bot.claim(review).expect(409)["code"] == "already_claimed"
    assert bot.claim(today.reviews["never claimed"]).expect(409)["code"] == "approval_void"


@pytest.mark.parametrize("name", ["claimed", "never reported"])
def test_the_holder_of_a_claim_can_still_report(today, name):
    bot, review = today["support-bot"], today.reviews[name]

    assert bot.claim(review).status_code == 409
    assert bot.report(review, CLAIM_ID).expect(200)["execution"]["state"] == "succeeded"


def test_deadlines_that_passed_meanwhile_apply(today):
    bot = today["support-bot"]

    for name in ("undo window ends", "silence approves"):
        assert bot.get(today.reviews[name], "?wait=30")["state"] == "approved"
        bot.claim(today.reviews[name]).expect(200)
    assert bot.get(today.reviews["expires"], "?wait=30")["state"] == "expired"
    until(lambda: bot.run(today.runs["expires"])["state"] == "expired")


def test_idempotency_keys_and_rejections_are_remembered(today):
    bot = today["support-bot"]
    again = {"idempotency_key": "once", "on_behalf_of": "pat"}

    review = bot.post("reviews", tool="refund", arguments=EXACT, **again).expect(200)
    run = bot.post("workflows/sign-off/runs", input=EXACT, **again).expect(200)
    purged = bot.post("reviews", tool="refund", arguments={}, idempotency_key="purged").expect(409)

    assert (review["id"], run["id"]) == (today.reviews["pending"]["id"], today.runs["waiting"]["id"])
    assert purged["code"] == "purged"
    assert bot.propose("refund", {"case": "rejected"})["decided_by_kind"] == "memory"


def test_only_live_grants_approve(today):
    def decided_by(run_id):
        return today["support-bot"].propose("ship", {"again": run_id}, run_id=run_id)["decided_by_kind"]

    assert [decided_by(name) for name in ("unused", "used", "given")] == ["grant"] * 3
    assert [decided_by(name) for name in ("revoked", "expired")] == [None] * 2


def test_what_a_budget_has_spent_still_counts(today):
    def state(tool, **arguments):
        return today["support-bot"].propose(tool, arguments)["state"]

    for customer in CUSTOMERS:
        assert state("credit", customer=customer, amount=41) == "pending", ascii(customer)
        assert state("credit", customer=customer, amount=40) == "approved", ascii(customer)
    assert [state("text", number=number) for number in (2, 3)] == ["approved", "pending"]


def approve_gate(today, run, voter="rita"):
    review = {"id": today["ada"].run(run, "?wait=30")["steps"]["gate"]["review_id"]}
    today[voter].approve(as_released(today, review)).expect(200)


@pytest.mark.parametrize(
    ("name", "voter", "calls_next"),
    [
        ("waiting", "rita", "after"),
        ("waiting at a call", "rita", "gate"),
        ("waiting in a branch", "rita", "after"),
        ("escalated", "dora", "after"),
    ],
)
def test_a_waiting_run_goes_on_from_its_review(today, name, voter, calls_next):
    approve_gate(today, run := today.runs[name], voter)

    assert today["ada"].run(run, "?wait=30")["state"] == "completed"
    assert today.notes(run) == [calls_next]


def test_a_sub_run_finishes_in_its_own_version_and_wakes_its_parent(today):
    parent = today.runs["waiting in a sub-run"]
    child = {"id": today["ada"].run(parent)["steps"]["child"]["sub_run_id"]}

    approve_gate(today, child)

    assert today["ada"].run(parent, "?wait=30")["state"] == "completed"
    assert (today.notes(child), today.notes(parent)) == (["after"], ["after"])


def test_a_revise_loop_goes_on_counting_its_rounds(today):
    rita, run = today["rita"], today.runs["revised"]

    def request_changes():
        review = rita.get({"id": today["ada"].run(run)["steps"]["gate"]["review_id"]})
        rita.decide(review, "request_changes", reason="Shorter still.").expect(200)
        return today["ada"].run(run, "?wait=30")["state"]

    assert [request_changes(), request_changes()] == ["waiting", "rejected"]
    assert today.notes(run) == ["draft"]


def test_a_failed_run_resumes_and_repeats_nothing(today):
    today["ada"].on_run(run := today.runs["failed"], "resume").expect(200)

    assert today["ada"].run(run, "?wait=30")["state"] == "completed"
    assert (len(today.endpoint.calls("fragile")), today.notes(run)) == (1, ["after"])


def test_the_marketplace_carries_on(today):
    ada, sue, bot = today["ada"], today["sue"], today["support-bot"]
    pending, run = today.written.history.submissions["pending"], today.runs["installed and active"]

    decide(today["mona"], pending).expect(200)
    approve_gate(today, run)
    today["rita"].approve(ada.get({"id": ada.run(run, "?wait=30")["steps"]["after"]["review_id"]})).expect(
        200
    )

    assert reread(sue, pending)["state"] == "approved"
    assert (ada.run(run, "?wait=30")["state"], today.notes(run)) == ("completed", ["after"])
    assert submit(sue, slug="needs-changes")["version"] == 2
    assert ada.post("marketplace/installations/outdated/upgrade", version=2).expect(200)["version"] == 2
    for slug in ("revoked", "quarantined"):
        assert bot.post(f"workflows/{slug}/runs").expect(409)["code"] == slug
    assert bot.post("workflows/removed/runs").status_code in (404, 409)
    on_listing(today["mona"], "lift", "quarantined").expect(200)
    assert bot.start("quarantined")["state"] == "waiting"


def test_unsent_notices_are_sent(today):
    def about(path, name):
        wanted = today.reviews[name]["id"]
        return [request for request in today.endpoint.calls(path) if request.body["data"]["id"] == wanted]

    def mail():
        files = (today.site.folder / "home/mail").glob("*.eml")
        return [file for file in files if "To: mel@example.com" in file.read_text()]

    [webhook] = until(lambda: about("ledger", "unsent webhook"))
    assert Webhook(today.written.webhook_secret).verify(webhook.text, dict(webhook.headers))
    assert len(until(mail)) == 1
    # If the release was killed while it was sending this, the delivery's lease lasts a minute.
    assert len(until(lambda: about("callback", "failing callback"), seconds=90)) == 1
    assert about("ledger", "cancelled") == []


def test_the_audit_trail_is_whole_and_goes_on_from_the_releases_head(today):
    verified = today.site.run("audit", "verify", "--head", today.written.head).stdout

    assert "is whole" in verified
    assert verified.split()[-1] != today.written.head
    assert list(reading.losses(today.written.events, reading.events(today.site))) == []
