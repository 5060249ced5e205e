"""The official MCP clients, through the gateway, to a published server. It needs `make test-adapters`."""

import os
import queue
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anyio
import httpx2
import pytest
from mcp import Client, types
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client
from playwright.sync_api import expect

from tests.browser.steps import follow, press, sign_in
from tests.support.site import Site
from tests.support.waiting import free_port, is_listening, until

pytestmark = pytest.mark.browser

ADAPTERS = Path(__file__).parents[1] / "adapters"
EDITED = "The sum of 2 and 40 is 42."


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    command = ["node", ADAPTERS / "everything.mjs", str(port := free_port())]
    upstream = subprocess.Popen(command, env={"PATH": os.environ["PATH"]}, stdout=subprocess.DEVNULL)
    site = Site(tmp_path_factory.mktemp("gateway") / "site", "sqlite")
    try:
        until(lambda: is_listening(port))
        server = {"name": "everything", "url": f"http://127.0.0.1:{port}/mcp"}
        site.populate(mcp_servers=[server | {"agents": ["support-bot"], "roles": ["reviewers"]}]).start()
        site.mcp = f"{site.url}/mcp/everything"
        yield site
    finally:
        site.close()
        upstream.kill()
        upstream.wait()


def in_python(site, **http):
    async def add():
        transport = streamable_http_client(site.mcp, http_client=httpx2.AsyncClient(timeout=60, **http))
        async with Client(transport, client_info=types.Implementation(name="tests", version="1")) as client:
            return (await client.call_tool("get-sum", {"a": 2, "b": 3})).content[0].text

    return ThreadPoolExecutor(1).submit(anyio.run, add)


def in_typescript(site, *key, callback=""):
    environment = os.environ | {"CALLBACK": callback}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen(["node", ADAPTERS / "client.mjs", site.mcp, *key], env=environment, **pipes)


def edit_and_approve(site):
    [review] = until(lambda: site["colin"].read("reviews?state=pending")["results"])
    site["colin"].approve(review, arguments={"a": 2, "b": 40}).expect(200)
    return review["agent"], review["on_behalf_of"]


def test_both_clients_work_with_an_agents_key(site):
    key = site.keys["support-bot"]

    python = in_python(site, headers={"Authorization": f"Bearer {key}"})
    assert edit_and_approve(site)[0] == "support-bot"
    assert python.result() == EDITED

    typescript = in_typescript(site, key)
    edit_and_approve(site)
    assert typescript.communicate()[0].strip() == EDITED


def test_a_person_signs_in_from_both_clients_and_revokes_one(site, page, endpoint):
    addresses = queue.Queue()

    async def open_url(url):
        addresses.put(url)

    python = in_python(site, auth=BrowserAuth("Python client", open_url=open_url))
    sign_in(page, addresses.get(timeout=30), "rita")
    expect(page.get_by_role("heading")).to_contain_text("Let “Python client” use the MCP server “everything”")
    press(page, "Allow")
    assert edit_and_approve(site) == ("mcp:everything", "rita")
    assert python.result() == EDITED

    typescript = in_typescript(site, callback=f"{endpoint.url}/callback")
    page.goto(typescript.stdout.readline())
    press(page, "Allow")
    print(page.url, file=typescript.stdin, flush=True)
    assert edit_and_approve(site) == ("mcp:everything", "rita")
    assert typescript.communicate()[0].strip() == EDITED

    page.goto(site.url)
    follow(page, "My connections")
    page.get_by_role("listitem").filter(has_text="Python client").get_by_role("button").click()
    expect(page.get_by_text("Python client can no longer use everything")).to_be_visible()
    expect(page.get_by_role("button", name="Revoke")).to_have_count(1)
