"""Runs on real Celery workers."""

import asyncio
import json
import signal
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import partial

import pytest

from secondkey import AsyncClient, Client, RunNotCompleted
from tests.support.waiting import at_once, until
from tests.workflows.building import call, gate, states


def define(site, endpoint, *steps, name="flow"):
    body = json.dumps({"name": name, "definition": {"steps": steps}}).replace("ENDPOINT", endpoint.url)
    site["ada"].post("workflows", body.encode()).expect(201)


def test_approvals_on_parallel_branches_at_the_same_moment_join_once(new_site, backend, endpoint):
    site = new_site(backend).populate().start("--workers", "2")
    if backend == "postgres":
        site.spawn("second worker", site.command, "worker")
    gates = [gate(f"g{n}", depends_on=[]) for n in range(2)]
    gated = [call(f"c{n}", depends_on=[], requires_approval=True) for n in range(2)]
    define(
        site,
        endpoint,
        *gates,
        *gated,
        call("join", depends_on=["g0", "g1", "c0", "c1"], body="{{workflow.input}}"),
    )
    agent = site["support-bot"]

    for number in range(8):
        run = agent.start("flow", {"number": number})
        replies = at_once(*[partial(site["rita"].approve, review) for review in site["rita"].pending()])
        assert [reply.status_code for reply in replies] == [200] * 4
        assert agent.run(run, "?wait=60")["state"] == "completed"

    assert endpoint.bodies("join") == [{"number": number} for number in range(8)]
    assert len(endpoint.received) == 8 * 3


@pytest.mark.services
def test_a_worker_killed_inside_a_step_is_noticed_within_15_seconds(new_site, endpoint):
    site = new_site("postgres").populate().start()
    endpoint.answers |= {"pay": endpoint.stall, "look": iter([endpoint.stall, {}])}
    define(site, endpoint, call("pay"), call("look", depends_on=[], idempotent=True))
    agent = site["support-bot"]
    run = agent.start("flow")
    until(lambda: len(endpoint.received) == 2)
    worker = site.processes["worker"]
    site.spawn("second worker", site.command, "worker")
    until(lambda: "running" in site.log("second worker"))

    worker.kill()
    killed_at = datetime.now().astimezone()

    steps = until(lambda: (run_now := agent.run(run))["steps"]["look"]["output"] and run_now)["steps"]
    noticed = (datetime.fromisoformat(steps["pay"]["finished_at"]) - killed_at).total_seconds()
    print(f"noticed after {noticed:.1f} s")
    assert noticed < 15
    assert (steps["pay"]["state"], len(endpoint.calls("pay")), len(endpoint.calls("look"))) == (
        "unknown",
        1,
        2,
    )


@pytest.mark.services
def test_a_call_that_outlasts_its_lease_and_a_shutdown_is_made_once(new_site, endpoint):
    site = new_site("postgres").populate().start()
    endpoint.answers["slow"] = lambda body: endpoint.release.wait(15) or {}
    define(site, endpoint, call("slow", idempotent=True), call("next"))
    run = site["support-bot"].start("flow")
    until(lambda: endpoint.received)
    site.spawn("second worker", site.command, "worker")

    site.processes["worker"].send_signal(signal.SIGTERM)

    assert states(site["support-bot"].run(run, "?wait=60")) == {"slow": "succeeded", "next": "succeeded"}
    assert len(endpoint.calls("slow")) == 1
    assert site.processes["worker"].wait(30) == 0


def test_a_paused_run_goes_on_after_kill_9(new_site, endpoint):
    site = new_site().populate().start()
    define(site, endpoint, call("email"), call("refund", requires_approval=True))
    run = site["support-bot"].start("flow")
    assert site["support-bot"].run(run, "?wait=60")["state"] == "waiting"

    site.kill()
    site.start()
    site["rita"].approve(*site["rita"].pending())

    assert site["support-bot"].run(run, "?wait=60")["state"] == "completed"
    assert [request.path for request in endpoint.received] == ["/email", "/refund"]


def test_the_sdk_starts_a_run_and_waits_for_it(shared_site, endpoint):
    define(shared_site, endpoint, call("a"), gate("ok"), call("b", body="{{workflow.input}}"), name="by_sdk")
    settings, rita = (shared_site.url, shared_site.keys["support-bot"]), shared_site["rita"]

    async def wait_for(run):
        async with AsyncClient(*settings) as client:
            return await client.wait_for_run(run, 60)

    with Client(*settings) as client, ThreadPoolExecutor() as pool:
        paused = client.wait_for_run(client.start_run("by_sdk", {"n": 1.5}), through_pauses=False)
        waits = [pool.submit(client.wait_for_run, paused, 60), pool.submit(asyncio.run, wait_for(paused))]
        rita.approve(rita.get({"id": paused.steps["ok"].review_id}))

        assert [wait.result().result()["n"] for wait in waits] == [1.5, 1.5]
        with pytest.raises(RunNotCompleted, match="cancelled"):
            client.cancel_run(client.start_run("by_sdk", {})).result()


@pytest.mark.services
def test_more_threads_than_connections_do_not_starve_each_other_and_lost_connections_are_replaced(
    new_site, endpoint
):
    steps = [{"id": f"s{n}", "type": "agent", "agent_id": "worker", "depends_on": []} for n in range(60)]
    site = new_site("postgres", BROKER_URL="", SECONDKEY_WEB_THREADS="1", SECONDKEY_STEP_THREADS="16")
    site.populate(
        agents=[{"name": "worker", "runs": endpoint.runs("worker")}],
        workflows=[{"name": "flow", "definition": {"steps": steps}}],
    ).serve()
    agent = site["support-bot"]

    run = agent.run(agent.start("flow"), "?wait=60")

    assert (run["state"], len(endpoint.received), site.log().count("ERROR")) == ("completed", 60, 0)
    site.sql("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s", site.database)
    assert agent.run(run)["state"] == "completed"
