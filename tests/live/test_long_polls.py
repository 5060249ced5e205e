import resource
import secrets
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil
import pytest

from tests.support.api import Caller
from tests.support.polls import finish_poll, is_held, start_poll
from tests.support.waiting import free_port

WAITERS = 2000


def sqlite_connections(server):
    return sum(file.path.endswith(".sqlite3-wal") for file in server.open_files())


def test_a_wait_ends_with_the_review_still_pending(shared_site):
    agent = shared_site["support-bot"]

    reply = agent.request("GET", f"reviews/{agent.propose()['id']}/?wait=0.2")

    assert reply["state"] == "pending"
    assert "secondkey-hold" not in reply.headers


def test_a_plain_wait_sleeps_through_a_message_but_after_wakes_for_it(shared_site):
    agent, rita = shared_site["support-bot"], shared_site["rita"]
    review = agent.propose()
    plain, eager = start_poll(shared_site, review), start_poll(shared_site, review, "wait=60&after=1")

    rita.act(review, "messages", text="Why?")
    assert finish_poll(eager)["messages"][0]["text"] == "Why?"
    rita.reject(review)
    assert finish_poll(plain)["state"] == "rejected"


@pytest.mark.parametrize("after_a_message", [False, True])
@pytest.mark.parametrize(
    "ballot",
    [
        {"decision": "approve", "reason": "Fine, \u00c5sa."},
        {"decision": "approve", "arguments": {"amount": 1.50, "to": ["a", {"b": None}]}},
        {"decision": "reject", "reason": "No.", "allow_retry": True},
    ],
    ids=["approval", "edit", "rejection"],
)
def test_woken_agents_get_what_a_later_read_gives(shared_site, ballot, after_a_message):
    agent, rita = shared_site["support-bot"], shared_site["rita"]
    review = agent.propose(arguments={"amount": 2, "to": secrets.token_hex()}, checkpoint={"at": 3})
    if after_a_message:
        rita.act(review, "messages", text="Why?").expect(200)
    polls = [start_poll(shared_site, review) for _ in range(2)]
    agent.get(review, "?wait=0.1")  # By now they wait.

    rita.act(review, "decision", payload_hash=review["payload_hash"], **ballot).expect(200)

    woken = [finish_poll(poll) for poll in polls]
    assert woken == [finish_poll(start_poll(shared_site, review))] * 2
    assert (woken[0]["decision"], woken[0]["checkpoint"]) == (ballot["decision"], {"at": 3})


def test_an_agent_that_was_deactivated_while_it_waited_is_not_told_the_decision(new_site):
    site = new_site().populate().start()
    review = site["support-bot"].propose()
    poll = start_poll(site, review)
    site["support-bot"].get(review, "?wait=0.1")
    site.run("shell", "-c", "Agent.objects.update(is_active=False)")

    site["rita"].approve(review).expect(200)

    assert finish_poll(poll)["code"] == "inactive_holder"


def test_a_decision_on_one_server_wakes_a_waiter_on_another(new_site, backend):
    site = new_site(backend).populate()
    site.serve()
    rita = Caller(site.keys["rita"], url=site.serve(name="second", port=free_port()))
    review, brief = site["support-bot"].propose(), site["support-bot"].propose(timeout_seconds=1)
    # A poll that was never woken would outlast its socket's timeout.
    polls = [start_poll(site, review), start_poll(site, brief)]
    for poll in polls:
        poll.settimeout(40)

    assert finish_poll(polls[1])["state"] == "expired"
    rita.approve(review)
    assert finish_poll(polls[0])["state"] == "approved"


def test_a_server_that_is_told_to_stop_answers_its_waiters_first(new_site):
    site = new_site().populate().start()
    review = site["support-bot"].propose()
    poll = start_poll(site, review)
    site["support-bot"].get(review, "?wait=0.2")

    site.processes["web"].send_signal(signal.SIGINT)

    assert finish_poll(poll)["state"] == "pending"
    assert site.processes["web"].wait(30) == 0
    assert "Traceback" not in site.log()


@pytest.mark.slow
def test_2000_waiters_cost_few_threads_and_connections(new_site, backend):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2 * WAITERS), hard))
    site = new_site(backend, BROKER_URL="").populate()
    site.serve()
    agent, rita = site["support-bot"], site["rita"]
    with ThreadPoolExecutor(4) as pool:
        reviews = list(pool.map(lambda _: agent.propose(), range(100)))

    with ExitStack() as stack:
        polls = [stack.enter_context(start_poll(site, reviews[n % 100])) for n in range(WAITERS)]
        agent.get(reviews[0], "?wait=1")  # Requests are served in order, so all the others now wait.
        server = psutil.Process(site.processes["web"].pid)
        threads = server.num_threads()
        if backend == "postgres":
            [(connections,)] = site.sql(
                "SELECT count(*) FROM pg_stat_activity WHERE datname = %s", site.database
            )
        else:
            # A background thread has one only while it works, so count those that stay open.
            connections = min(time.sleep(0.1) or sqlite_connections(server) for _ in range(15))

        print(f"{backend}: {threads} threads, {connections} connections")
        assert all(map(is_held, polls))
        assert threads < 30
        assert 0 < connections < 10
        rita.approve(reviews[7])
        assert [finish_poll(poll)["state"] for poll in polls[7::100]] == ["approved"] * 20


@pytest.mark.parametrize("chunked", [False, True])
def test_an_oversized_body_is_refused_before_it_has_all_arrived(shared_site, chunked):
    with socket.create_connection(("127.0.0.1", shared_site.port), timeout=30) as connection:
        framing = b"Transfer-Encoding: chunked" if chunked else b"Content-Length: 50000000000"
        connection.sendall(b"POST /api/v1/reviews HTTP/1.1\r\nHost: 127.0.0.1\r\n%s\r\n\r\n" % framing)
        if chunked:
            connection.sendall(b"%x\r\n%s\r\n" % (5_000_000, b"x" * 5_000_000))

        assert finish_poll(connection)["code"] == "body_too_large"
