import json
import os
import secrets
import signal

import psycopg
import pytest
from kombu import Connection

from tests.support.api import http
from tests.support.mail import body
from tests.support.waiting import until
from tests.workflows.building import agent_step, gate

RABBITMQ = os.environ.get("TEST_RABBITMQ_URL", "amqp://guest:guest@127.0.0.1:5672/")


def with_a_tool(site, endpoint, *steps):
    workflow = {"name": "flow", "definition": {"steps": list(steps)}}
    runs = endpoint.runs("pay")
    return site.populate(
        agents=[{"name": "worker", "runs": runs}], tools=[{"name": "pay", "runs": runs}], workflows=[workflow]
    )


def test_slow_tools_starve_neither_deadlines_nor_mail_and_a_shutdown_waits_for_them(
    new_site, backend, endpoint, mail_server
):
    site = new_site(backend, EMAIL_URL=mail_server.url, SECONDKEY_STEP_THREADS="2")
    with_a_tool(site, endpoint, agent_step("pay")).start()
    if backend == "postgres":
        site.spawn("second beat", site.command, "beat")
    endpoint.answers["pay"], bot = endpoint.stall, site["support-bot"]
    runs = [bot.start("flow") for _ in range(4)]
    until(lambda: len(endpoint.received) == 2)

    brief = bot.propose(timeout_seconds=1)
    until(lambda: brief["id"] in "".join(map(body, mail_server.to("ada"))))

    process = site.processes[name := "worker" if backend == "postgres" else "web"]
    process.send_signal(signal.SIGTERM)
    until(lambda: "Stopping" in site.log(name))
    assert process.poll() is None
    endpoint.release.set()
    process.wait(30)
    assert len(endpoint.received) == 2
    site.kill()
    site.start()

    assert [bot.run(run, "?wait=30")["state"] for run in runs] == ["completed"] * 4
    assert (
        len(endpoint.received),
        len(mail_server.to("ada")),
        bot.events(brief).count("review.expired"),
    ) == (4, 1, 1)


@pytest.mark.services
def test_on_rabbitmq_with_several_web_processes(new_site, endpoint):
    queue = f"secondkey-test-{secrets.token_hex(4)}"
    site = new_site("postgres", BROKER_URL=RABBITMQ, SECONDKEY_QUEUE=queue, SECONDKEY_METRICS_TOKEN="hush")
    try:
        with_a_tool(site, endpoint, gate("yes"), agent_step("pay")).start("--workers", "2")
        run = site["support-bot"].start("flow")
        site["rita"].approve(site["rita"].pending()[0]).expect(200)

        assert (site["support-bot"].run(run, "?wait=30")["state"], len(endpoint.received)) == ("completed", 1)
        until(lambda: http().get(f"{site.url}/readyz").is_success)
        assert "Connected to amqp://guest:**@" in site.run("doctor").stdout
        assert (
            'route="review-decision"'
            in http().get(f"{site.url}/metrics", headers={"Authorization": "Bearer hush"}).text
        )
        assert 201 in [
            json.loads(line).get("status") for line in site.log().splitlines() if line.startswith("{")
        ]
    finally:
        site.kill()
        with Connection(RABBITMQ) as broker:
            broker.default_channel.queue_delete(queue)
            broker.default_channel.exchange_delete(queue)


def test_djangos_deployment_check_is_clean(new_site):
    done = new_site(SECONDKEY_BASE_URL="https://keys.example.com").run(
        "check", "--deploy", "--fail-level", "DEBUG"
    )

    assert "no issues" in done.stdout


@pytest.mark.services
def test_a_running_server_outlives_a_migration_that_changes_a_columns_type(new_site):
    site = new_site("postgres").populate()
    site.serve()
    agent = site["support-bot"]
    review = agent.propose()

    with psycopg.connect(site.environment["DATABASE_URL"], autocommit=True) as database:
        database.execute("ALTER TABLE accounts_user ALTER name TYPE varchar(200)")
        assert [agent.get(review)["state"] for _ in range(5)] == ["pending"] * 5
        agent.propose()
        database.execute("ALTER TABLE tools_tool ALTER summary TYPE varchar(400)")

    statuses = [agent.post("reviews", tool="refund", arguments={}).status_code for _ in range(10)]
    assert (statuses[-1], {*statuses} - {201, 503}) == (201, set())
