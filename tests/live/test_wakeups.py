"""Wake-ups through PostgreSQL. The poll of revisions would hide a lost one, so these tests avoid it."""

import os
import signal
from contextlib import suppress
from uuid import uuid4

import psycopg
import pytest

from tests.support.api import Caller
from tests.support.polls import finish_poll, is_held, start_poll
from tests.support.postgres import Postgres
from tests.support.waiting import free_port, until

pytestmark = pytest.mark.services

SLOW_COMMIT = """
CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    PERFORM pg_sleep(NEW.reason::float);
    IF NEW.internal_note = 'fail' THEN RAISE disk_full; END IF;
    RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER dawdle AFTER INSERT ON reviews_vote INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION dawdle();
"""
MANY_WORDS = """
import asyncio
from core.db.postgresql.channel import Channel

async def main():
    words, heard, own = [f"{n:036}" for n in range(1500)], [], []
    one, other = Channel(own.append), Channel(heard.append)
    tasks = [asyncio.create_task(each.listen()) for each in (one, other)]
    while not (one.send_without_waiting([]) and other.send_without_waiting([])):
        await asyncio.sleep(0.01)
    await asyncio.gather(*(asyncio.to_thread(one.send, words[n:1000:10]) for n in range(10)))
    await asyncio.to_thread(Channel(print).send, words[1000:])  # As a worker, which does not listen.
    while len(heard) < 1500 or len(own) < 500:
        await asyncio.sleep(0.01)
    print(sorted(heard) == words, own == words[1000:])

asyncio.run(asyncio.wait_for(main(), 60))
"""
OUT_OF_FILES_ONCE = """
import errno, socket

def refuse_once(_, dup=socket.dup):
    socket.dup = dup
    raise OSError(errno.EMFILE, "Too many open files")

socket.dup = refuse_once
"""


@pytest.fixture
def site(new_site):
    return new_site("postgres", BROKER_URL="").populate()


@pytest.fixture
def database(site):
    with psycopg.connect(site.environment["DATABASE_URL"], autocommit=True) as connection:
        yield connection


def listeners(database):
    own = "datname = current_database() AND pid <> pg_backend_pid()"
    found = database.execute(f"SELECT pid FROM pg_stat_activity WHERE {own} AND query ~ 'LISTEN|pg_notify'")
    return {pid for (pid,) in found}


def waiting_agent(site):
    review = site["support-bot"].propose(arguments={"to": uuid4().hex})
    poll = start_poll(site, review)
    site["support-bot"].get(review, "?wait=0.1")  # By now it waits.
    return review, poll


@pytest.mark.parametrize("before", ["", OUT_OF_FILES_ONCE], ids=["as usual", "out of files"])
def test_many_words_from_many_threads_reach_the_other_processes_once(site, before):
    assert site.run("shell", "-v0", "-c", before + MANY_WORDS).stdout == "True True\n"


@pytest.mark.parametrize("then_crashes", [False, True])
def test_a_listener_that_stops_answering_is_replaced(new_site, then_crashes):
    def listening():
        with psycopg.connect(postgres.url) as database:
            return listeners(database)

    with Postgres() as postgres:
        site = new_site(DATABASE_URL=postgres.url)
        site.run("migrate")
        site.configure().start()
        [first] = until(listening)
        review, web = site["support-bot"].propose(), site.processes["web"]
        os.kill(first, signal.SIGSTOP)
        try:
            site["rita"].approve(review).expect(200)
            if then_crashes:  # With a notice unread, so the server finds a warning and then a reset.
                web.send_signal(signal.SIGSTOP)
                postgres.signal_all(signal.SIGQUIT)
                postgres.signal_all(signal.SIGCONT)
                postgres.process.wait()
                postgres.start()
                web.send_signal(signal.SIGCONT)

            until(lambda: listening() - {first})
        finally:
            with suppress(ProcessLookupError):
                os.kill(first, signal.SIGCONT)

    assert "Not listening to PostgreSQL" in site.log()


def test_a_server_sends_and_hears_again_once_its_listener_is_back(site, database):
    site.start()
    [first] = until(lambda: listeners(database))
    database.execute("SELECT pg_terminate_backend(%s)", [first])
    until(lambda: listeners(database) - {first})
    decided = site["support-bot"].propose()
    review, poll = waiting_agent(site)
    database.execute("LISTEN secondkey")

    site["rita"].approve(decided).expect(200)
    sent = [notice.payload.split()[1:] for notice in database.notifies(timeout=60, stop_after=2)]
    # Only a replay notices this, and the review's revision stays as it is.
    database.execute("UPDATE accounts_agent SET is_active = false")
    database.execute(f"NOTIFY secondkey, 'another nonsense ~ {review['id']}'")

    assert sent == [[f"~{decided['id']}"], [decided["id"]]]
    assert finish_poll(poll)["code"] == "inactive_holder"
    assert "Traceback" not in site.log()


@pytest.mark.parametrize("is_on_another_server", [False, True])
def test_an_agent_that_is_woken_early_learns_only_what_was_committed(site, database, is_on_another_server):
    site.start()
    url = site.serve(name="second", port=free_port()) if is_on_another_server else site.url
    rita = Caller(site.keys["rita"], url=url)
    until(lambda: len(listeners(database)) == 1 + is_on_another_server)
    database.execute(SLOW_COMMIT)

    for seconds in ["0", "0.01", "0.2"]:  # The last is longer than a replay waits for a commit.
        review, poll = waiting_agent(site)
        approval = {"decision": "approve", "payload_hash": review["payload_hash"], "reason": seconds}

        rita.act(review, "decision", **approval | {"payload_hash": "stale"}).expect(409)
        rita.act(review, "decision", **approval, internal_note="fail").expect(503)
        assert site["support-bot"].get(review, "?wait=0.1")["state"] == "pending"
        assert is_held(poll)

        rita.act(review, "decision", **approval | {"decision": "reject"}).expect(200)
        assert finish_poll(poll) == finish_poll(start_poll(site, review))
        assert site["support-bot"].get(review)["state"] == "rejected"
