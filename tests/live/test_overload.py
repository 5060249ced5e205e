"""A held lock, a paused database or a flood of requests holds up only what it must."""

import asyncio
import json
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import psycopg
import pytest

from core.api import asgi
from tests.support.api import http
from tests.support.postgres import Postgres
from tests.support.waiting import until
from tests.workflows.building import agent_step, gate


@contextmanager
def locked(site, table, row):
    """As a process would that froze inside its transaction."""
    with psycopg.connect(site.environment["DATABASE_URL"]) as frozen:
        frozen.execute(f"SELECT 1 FROM {table} WHERE id = %s FOR UPDATE", [row["id"]])
        yield


def test_overload_is_shed_and_probes_and_the_stop_switch_get_through(new_site):
    site = new_site(SECONDKEY_WEB_THREADS="2").populate().start()
    agent, admin = site["support-bot"], site["ada"]
    agent.read("reviews"), admin.read("stops")  # A key's first use is a write.
    body = json.dumps({"tool": "refund", "arguments": {}})

    with closing(sqlite3.connect(site.folder / "home" / "secondkey.sqlite3")) as writer:
        writer.execute("BEGIN IMMEDIATE")
        for _ in range(40):
            with closing(HTTPConnection("127.0.0.1", site.port)) as impatient:
                impatient.request("POST", "/api/v1/reviews", body, {"Authorization": f"Bearer {agent.key}"})
        refusal = agent.post("reviews", body.encode())
        assert http().get(f"{site.url}/healthz").is_success
        assert admin.read("stops")["results"] == []

    assert (refusal.expect(503)["code"], refusal.headers["Retry-After"]) == ("overloaded", "1")
    assert len(agent.pending()) <= 4


@pytest.mark.parametrize("piece", [b"", b"x"], ids=["stalls", "drips"])
def test_an_upload_that_makes_no_headway_is_dropped(monkeypatch, piece):
    monkeypatch.setattr(asgi, "STALL_SECONDS", 0.1)
    sent, scope = [], {"path": "/api/v1/reviews", "method": "POST", "headers": [(b"content-length", b"999")]}

    async def receive():
        await asyncio.sleep(0.02 if piece else 60)
        return {"type": "http.request", "body": piece, "more_body": True}

    async def send(message):
        sent.append(message)

    asyncio.run(asgi.WholeBodies(None)(scope, receive, send))

    assert (sent[0]["status"], dict(sent[0]["headers"])[b"connection"]) == (408, b"close")


@pytest.mark.services
def test_a_review_that_a_frozen_process_has_locked_holds_up_nothing_else(new_site):
    site = new_site("postgres", BROKER_URL="").populate().start()
    agent, rita = site["support-bot"], site["rita"]
    stuck = agent.propose(timeout_seconds=1)

    with locked(site, "reviews_review", stuck), ThreadPoolExecutor(20) as pool:
        votes = [pool.submit(rita.approve, stuck) for _ in range(20)]
        other = until(
            lambda: (reply := agent.post("reviews", tool="t", arguments={})).status_code == 201 and reply
        )
        brief = agent.propose(timeout_seconds=1)
        assert http().get(f"{site.url}/healthz").is_success
        assert rita.approve(other).status_code == 200
        # A list applies no deadline, so this is the sweep's doing.
        until(
            lambda: brief["id"] in [each["id"] for each in agent.read("reviews?state=expired")["results"]], 25
        )
        assert {vote.result().expect(503)["code"] for vote in votes} <= {"locked", "overloaded"}

    assert agent.get(stuck)["state"] == "expired"


@pytest.mark.services
def test_a_vote_that_waited_for_the_lock_meets_the_roles_as_they_are_then(new_site):
    flow = {"name": "flow", "definition": {"steps": [gate("ok")]}}
    site = new_site("postgres", BROKER_URL="").populate(workflows=[flow]).start()
    agent = site["support-bot"]
    call, step = agent.propose(), agent.start("flow")["reviews"][0]
    waiting = "SELECT 1 FROM pg_stat_activity WHERE datname = %s AND wait_event_type = 'Lock'"

    with ThreadPoolExecutor(2) as pool:
        with locked(site, "reviews_review", call), locked(site, "reviews_review", step):
            votes = [pool.submit(site["rita"].approve, call), pool.submit(site["colin"].approve, step)]
            until(lambda: len(site.sql(waiting, site.database)) == 2)
            with psycopg.connect(site.environment["DATABASE_URL"]) as database:
                database.execute("DELETE FROM accounts_user_groups")

        assert [vote.result().status_code for vote in votes] == [404, 404]


@pytest.mark.services
def test_a_vote_whose_connection_is_cut_gets_503_and_can_be_sent_again(new_site):
    site = new_site("postgres", BROKER_URL="").populate().start()
    review = site["support-bot"].propose()
    waiting = "FROM pg_stat_activity WHERE datname = %s AND wait_event_type = 'Lock'"

    with ThreadPoolExecutor(1) as pool, locked(site, "reviews_review", review):
        vote = pool.submit(site["rita"].approve, review)
        until(lambda: site.sql(f"SELECT pg_terminate_backend(pid) {waiting}", site.database))
        assert vote.result().expect(503)["code"] == "unavailable"

    assert site["rita"].approve(review).expect(200)["state"] == "approved"


@pytest.mark.services
def test_a_locked_run_holds_up_no_other_runs_steps(new_site, endpoint):
    flow = {
        "name": "flow",
        "definition": {"steps": [gate("ok"), agent_step("pay", input="{{workflow.input}}")]},
    }
    site = new_site("postgres").populate(
        agents=[{"name": "worker", "runs": endpoint.runs("pay")}], workflows=[flow]
    )
    site.serve()
    agent = site["support-bot"]
    first, second = (agent.start("flow", {"n": n}) for n in (1, 2))
    for run in (first, second):
        site["rita"].approve(run["reviews"][0]).expect(200)

    with locked(site, "workflows_run", first):
        site.spawn("worker", site.command, "worker")
        site.spawn("beat", site.command, "beat")
        assert agent.run(second, "?wait=30")["state"] == "completed"
        assert endpoint.bodies("pay") == [{"n": 2}]

    assert agent.run(first, "?wait=30")["state"] == "completed"


@pytest.mark.services
def test_with_the_database_paused_the_probes_answer(new_site):
    with Postgres() as postgres:
        site = new_site("own", DATABASE_URL=postgres.url)
        site.serve()
        postgres.signal_all(signal.SIGSTOP)
        try:
            statuses = [http().get(f"{site.url}/{probe}").status_code for probe in ("healthz", "readyz")]
        finally:
            postgres.signal_all(signal.SIGCONT)

        assert statuses == [503, 503]
        until(lambda: http().get(f"{site.url}/healthz").is_success)
        site.kill()
