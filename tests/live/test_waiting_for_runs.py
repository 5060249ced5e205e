"""`?wait=` on starting a run and on a decision, through a real server."""

import asyncio
import inspect
import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from secondkey import APIError, AsyncClient, Client, Unavailable, protocol
from tests.live.test_workflows import define
from tests.support.waiting import until
from tests.workflows.building import call, gate, sub, wait
from workflows.models import Workflow


@pytest.fixture
def flow(shared_site, endpoint):
    """Saves steps under a new name, and returns the name."""

    def save(*steps):
        define(shared_site, endpoint, *steps, name=(name := f"flow-{secrets.token_hex(4)}"))
        return name

    return save


@pytest.fixture
def bot(shared_site):
    return shared_site["support-bot"]


@pytest.fixture
def rita(shared_site):
    return shared_site["rita"]


@pytest.fixture(params=[Client, AsyncClient])
def sdk(request, shared_site):
    """Calls one method of a client, with someone's key."""

    def use(who, method, *args, **kwargs):
        async def run():
            client = request.param(shared_site.url, shared_site.keys[who])
            try:
                return await done(getattr(client, method)(*args, **kwargs))
            finally:
                await done(client.close())

        return asyncio.run(run())

    return use


async def done(result):
    return await result if inspect.isawaitable(result) else result


def start(caller, name, wait=30, **fields):
    return caller.post(f"workflows/{name}/runs?wait={wait}", input={}, **fields)


def approve(person, review, wait=30):
    return person.act(
        review, f"decision?wait={wait}", decision="approve", payload_hash=review["payload_hash"]
    )


def test_two_requests_take_a_run_from_start_to_end(flow, bot, rita, endpoint):
    run = start(bot, flow(call("look"), gate("ok"), call("pay"))).expect(201)
    [review] = run["reviews"]
    assert (run["state"], review["node_id"], review["state"]) == ("waiting", "ok", "pending")

    decided = approve(rita, review).expect(200)

    assert (decided["state"], decided["run_state"]) == ("approved", "completed")
    assert "run" not in decided  # She may see the review, but not its run.
    assert [request.path for request in endpoint.received] == ["/look", "/pay"]


@pytest.mark.parametrize("is_a_call", [True, False])
def test_a_decision_that_waited_shows_its_review_as_it_now_stands(flow, bot, rita, is_a_call):
    first = call("pay", requires_approval=True) if is_a_call else gate("ok")
    [review] = start(bot, flow(first, call("look"))).expect(201)["reviews"]

    decided = approve(rita, review).expect(200)

    assert decided["execution"]["state"] == "succeeded"
    assert decided == rita.get(review) | {"run_state": "completed"}


def test_a_start_is_answered_when_the_run_ends_and_a_repeat_waits_for_the_same_run(flow, bot, endpoint):
    endpoint.answers["slow"] = lambda body: endpoint.release.wait(30) and {}
    name = flow(call("slow"))
    with ThreadPoolExecutor() as pool:
        first = pool.submit(start, bot, name, idempotency_key="once")
        until(lambda: endpoint.received)
        again = pool.submit(start, bot, name, idempotency_key="once")
        impatient = start(bot, name, 0.1, idempotency_key="once").expect(200)
        assert (impatient["state"], first.done(), again.done()) == ("running", False, False)

        endpoint.release.set()

    runs = [first.result().expect(201), again.result().expect(200)]
    assert [(run["id"], run["state"]) for run in runs] == [(impatient["id"], "completed")] * 2
    assert len(endpoint.received) == 1


@pytest.mark.parametrize("wait", ["soon", "-1", "nan"])
def test_a_bad_wait_writes_nothing(flow, bot, rita, wait):
    name = flow(gate("ok"))
    start(bot, name, wait).expect(400)
    assert bot.read(f"runs?workflow={name}")["results"] == []

    [review] = bot.start(name)["reviews"]
    approve(rita, review, wait).expect(400)
    assert bot.events(review) == ["review.created"]


def test_a_run_lists_the_reviews_of_its_sub_runs(flow, bot):
    run = start(bot, flow(sub("inner", flow(call("look"), gate("first"))))).expect(201)

    [first] = run["reviews"]
    assert (first["node_id"], first["run_id"]) == ("first", run["steps"][0]["sub_run_id"])


def test_a_person_who_may_see_the_run_gets_it_with_its_next_review(flow, rita, endpoint):
    own = {"allow_self_approval": True}
    name = flow(sub("inner", flow(gate("first", **own))), call("pay"), gate("second"))
    run = start(rita, name).expect(201)

    decided, repeated = (approve(rita, run["reviews"][0]).expect(200) for _ in range(2))

    assert (decided["run"]["id"], decided["run_state"]) == (run["id"], "waiting")
    assert [review["node_id"] for review in decided["run"]["reviews"]] == ["second"]
    assert repeated == decided
    assert len(endpoint.received) == 1


def test_a_decision_on_an_agents_own_call_has_no_run_to_wait_for(bot, rita):
    decided = approve(rita, bot.propose(arguments={"order_id": secrets.token_hex()})).expect(200)

    assert (decided["state"], "run_state" in decided) == ("approved", False)


def test_a_run_lists_only_the_reviews_that_the_caller_may_see(define, agent, reviewer):
    define(gate("hers", depends_on=[]), gate("theirs", depends_on=[], approver_role="finance"))
    Workflow.objects.update(owner=reviewer.account)  # Now she sees its runs.
    run = agent.start("flow")

    assert {review["node_id"] for review in run["reviews"]} == {"hers", "theirs"}
    assert [review["node_id"] for review in reviewer.run(run)["reviews"]] == ["hers"]


def test_the_sdk_needs_one_request_to_start_and_one_to_decide(flow, sdk, monkeypatch):
    name = flow(call("look"), gate("ok"), call("pay"))
    monkeypatch.delattr(protocol, "get_run")

    run = sdk("support-bot", "start_run", name, {}, wait=30)
    decided = sdk("rita", "decide", run.reviews[0], "approve", wait=30, reason="Fine.")

    assert (run.state, decided.reason, decided.run_state) == ("waiting", "Fine.", "completed")


def test_the_sdk_waits_only_when_it_is_asked_to(flow, sdk, endpoint):
    endpoint.answers["slow"] = lambda body: endpoint.release.wait(30) and {}

    run = sdk("support-bot", "start_run", flow(call("slow")), {})

    assert (run.state, run.reviews) == ("running", [])
    endpoint.release.set()


def test_the_sdk_polls_if_the_server_ignores_the_wait(flow, sdk, monkeypatch):
    name, options = flow(call("look"), gate("ok")), protocol.Request.http_options
    monkeypatch.setattr(
        protocol.Request, "http_options", lambda self: options(replace(self, wait_until=None))
    )

    assert sdk("support-bot", "start_run", name, {}, wait=30).state == "waiting"

    def outage(*args, **kwargs):
        raise Unavailable("It went away after the start.")

    monkeypatch.setattr(protocol, "get_run", outage)
    assert sdk("support-bot", "start_run", name, {}, wait=30).state == "running"


def test_both_clients_can_ask_for_a_callback(new_site, endpoint):
    site = new_site(SECONDKEY_OUTBOUND_ALLOW="127.0.0.1").populate().start()
    define(site, endpoint, call("pay"))
    settings, callback_url = (site.url, site.keys["support-bot"]), f"{endpoint.url}/done"

    async def start_both():
        async with AsyncClient(*settings) as client:
            first = await client.start_run("flow", {}, callback_url=callback_url)
        with Client(*settings) as client:
            return first, client.start_run("flow", {}, callback_url=callback_url)

    runs = asyncio.run(start_both())

    until(lambda: len(endpoint.bodies("done")) == 2)
    heard = {(body["type"], body["data"]["id"]) for body in endpoint.bodies("done")}
    assert heard == {("run.completed", run.id) for run in runs}


def test_the_sdk_sends_a_signal(flow, sdk):
    name = flow(wait("rest", seconds=0), wait("bank", signal="paid", senders={"agents": ["support-bot"]}))
    run = sdk("support-bot", "start_run", name, {})

    assert sdk("support-bot", "send_signal", run, "paid", {"sum": 5}).was_taken

    assert sdk("support-bot", "get_run", run).result() == {"data": {"sum": 5}}
    with pytest.raises(APIError, match="has ended"):
        sdk("support-bot", "send_signal", run, "paid")


def test_of_racing_signals_and_their_timeout_one_wins(flow, bot):
    step = wait("bank", signal="paid", senders={"agents": ["support-bot"]}, timeout_seconds=0.15)
    name = flow(step)

    with ThreadPoolExecutor(4) as pool:
        for delay in (0, 0.08, 0.11, 0.14, 0.2):
            run = bot.start(name)
            time.sleep(delay)
            replies = pool.map(lambda n, run=run: bot.on_run(run, "signals/paid", data=n), range(4))
            winners = [n for n, reply in enumerate(replies) if reply.expect(200, 409).get("taken_at")]

            ended = bot.run(run)
            assert winners == ([ended["output"]["data"]] if ended["state"] != "expired" else [])
