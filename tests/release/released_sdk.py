"""This is copied among a release's SDK tests, and runs there. It points them all at today's server."""

import asyncio
import inspect
import os
from concurrent.futures import ThreadPoolExecutor
from functools import partialmethod
from pathlib import Path

import pytest

import secondkey
from tests.support.endpoint import Handler
from tests.support.site import ROOT, Site
from tests.support.waiting import until

TODAYS_COMMAND = Path(os.environ["TODAYS_COMMAND"])
Site.__init__ = partialmethod(Site.__init__, command=TODAYS_COMMAND)


def refuse_to_be_listened_to(handler):
    """The proxy listens in the background, and would at times take an answer that is listed for a POST."""
    is_listening = "Mcp-Session-Id" in handler.headers and "Last-Event-ID" not in handler.headers
    return handler.send_error(405) if is_listening else handler.answer()


Handler.do_GET = refuse_to_be_listened_to


def test_the_sdk_is_the_releases_and_the_server_is_todays(shared_site):
    assert Path(secondkey.__file__).is_relative_to(ROOT)
    assert shared_site.processes["web"].args[0] == TODAYS_COMMAND


def test_runs_and_the_servers_own_calls(new_site, endpoint):
    steps = [
        {"id": "gate", "type": "approval", "data": "{{workflow.input}}"},
        {"id": "pay", "type": "tool", "tool_name": "pay", "input": "{{gate.data}}"},
    ]
    site = new_site().populate(
        tools=[{"name": "pay", "runs": endpoint.runs("pay")}],
        workflows=[{"name": "flow", "definition": {"steps": steps}}],
    )
    rita, settings = site.start()["rita"], (site.url, site.keys["support-bot"])

    async def done(value):
        return await value if inspect.isawaitable(value) else value

    async def use(client):
        run = await done(client.start_run("flow", {"amount": 5}, idempotency_key=type(client).__name__))
        paused = await done(client.wait_for_run(run, 30, through_pauses=False))
        rita.approve(rita.get({"id": paused.steps["gate"].review_id})).expect(200)
        assert (await done(client.wait_for_run(run, 30))).result() == {"amount": 5}

        await done(client.cancel_run(other := await done(client.start_run("flow", {})), "Not needed."))
        with pytest.raises(secondkey.RunNotCompleted):
            (await done(client.get_run(other))).result()

    for client in (secondkey.Client, secondkey.AsyncClient):
        asyncio.run(use(client(*settings)))

    @secondkey.Gate(*settings, wait=30).requires_approval
    def pay(amount):
        raise AssertionError("The server runs this.")

    with ThreadPoolExecutor() as pool:
        call = pool.submit(pay, 9)
        rita.approve(until(rita.pending)[0], arguments={"amount": 7}).expect(200)
        assert call.result() == {"amount": 7}
    assert len(endpoint.calls("pay")) == 3
