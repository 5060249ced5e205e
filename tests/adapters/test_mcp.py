import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, MCPError, StdioServerParameters, types

from tests.support.desk import Desk
from tests.support.waiting import free_port, is_listening, until

HERE = Path(__file__).parent
FILESYSTEM = HERE / "node_modules/.bin/mcp-server-filesystem"
GENERATIONS = pytest.mark.parametrize("mode", ["legacy", "auto"])


class Session:
    """The official client, for a test that is not async."""

    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def __getattr__(self, name):
        return partial(self.portal.call, getattr(self.client, name))

    def start(self, tool, timeout=None, progress=None, **arguments):
        return self.portal.start_task_soon(self.client.call_tool, tool, arguments, timeout, progress)

    def call(self, tool, **arguments):
        return self.start(tool, **arguments).result()


@pytest.fixture
def connect(desk):
    @contextmanager
    def session(*words, **options):
        proxy = StdioServerParameters(
            command="secondkey-mcp", args=list(map(str, words)), env=dict(os.environ)
        )
        with (
            start_blocking_portal() as portal,
            portal.wrap_async_context_manager(Client(proxy, **options)) as client,
        ):
            yield Session(portal, client)

    with ExitStack() as stack:
        yield lambda *words, **options: stack.enter_context(session(*words, **options))


@pytest.fixture(scope="module")
def ledger_file(tmp_path_factory):
    (file := tmp_path_factory.mktemp("shop") / "ledger").touch()
    return file


@pytest.fixture
def ledger(ledger_file, order):
    return lambda: [
        entry for entry in map(json.loads, ledger_file.read_text().splitlines()) if order in entry[0]
    ]


@pytest.fixture(scope="module")
def over_http(ledger_file):
    environment = {name: value for name, value in os.environ.items() if name != "SECONDKEY_KEY"}
    server = subprocess.Popen(
        [sys.executable, HERE / "shop.py", ledger_file, str(port := free_port())], env=environment
    )
    until(lambda: is_listening(port))
    yield ["--url", f"http://127.0.0.1:{port}/mcp"]
    server.kill()
    server.wait()


@pytest.fixture
def over_stdio(ledger_file):
    return ["--", sys.executable, HERE / "shop.py", ledger_file]


def said(result):
    return " ".join(block.text for block in result.content)


def test_the_published_filesystem_server(connect, desk, tmp_path):
    files, other = (
        connect("--hold", 30, "--prefix", "files.", "--", FILESYSTEM, tmp_path),
        tmp_path / "other.txt",
    )
    assert {"write_file", "read_text_file", "ask_human"} <= {tool.name for tool in files.list_tools().tools}

    writing = files.start("write_file", path=str(tmp_path / "a.txt"), content="Hello")
    review = desk.next()
    assert (review["tool"], list(tmp_path.iterdir())) == ("files.write_file", [])
    assert desk.rita.approve(review, arguments={"path": str(other)}).status_code == 400
    desk.approve(path=str(other))
    assert "A person changed the call" in said(writing.result())

    overwriting = files.start("write_file", path=str(other), content="Gone")
    desk.reject()
    assert (overwriting.result().is_error, "Too much." in said(overwriting.result())) == (True, True)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("other.txt", "Hello")]
    assert desk.outcomes() == ["succeeded", "void"]


@GENERATIONS
@pytest.mark.parametrize("transport", ["over_stdio", "over_http"])
def test_calls_are_gated_each_by_itself_and_the_rest_passes_through(
    request, connect, desk, order, ledger, mode, transport
):
    shop, progress = connect("--hold", 30, *request.getfixturevalue(transport), mode=mode), []
    assert (shop.client.protocol_version < "2026") == (mode == "legacy")
    assert [tool.name for tool in shop.list_tools().tools] == ["refund", "ship", "ask_human"]
    assert shop.read_resource("shop://hours").contents[0].text == "9 to 5"
    assert shop.get_prompt("greet").messages[0].content.text == "Say hello."

    async def note(done, total, message):
        progress.append(done)

    calls = {
        n: shop.start("refund", order_id=order, amount=n, progress=note if n == 1 else None)
        for n in (1, 2, 3, 500)
    }
    reviews = {review["arguments"]["amount"]: review for review in desk.waiting(4)}
    desk.approve(reviews[3], order_id=f"{order} é")
    assert f"on {order} é." in said(calls[3].result())
    desk.reject(reviews[2]), desk.approve(reviews[1]), desk.approve(reviews[500])

    assert calls[1].result().structured_content == {"result": f"Refunded 1\u2028on {order}."}
    assert [calls[n].result().is_error for n in (1, 2, 3, 500)] == [False, True, False, True]
    assert sorted(ledger()) == [[order, 1], [order, 500], [f"{order} é", 3]]
    until(lambda: sorted(desk.outcomes()) == ["failed", "succeeded", "succeeded", "void"])
    assert (len(progress) > 1, progress) == (True, sorted(set(progress)))


def test_a_repeat_joins_the_review_even_in_a_new_process_and_nothing_runs_in_between(
    connect, desk, over_http, order, ledger
):
    shop = connect("--hold", 0, *over_http)
    for arguments in ({"order_id": order, "amount": 5}, {"amount": 5, "order_id": order}):
        pending = shop.call("refund", **arguments)
        assert (pending.is_error, "call refund again" in said(pending).lower()) == (True, True)
    desk.approve()
    time.sleep(0.5)
    assert (ledger(), desk.outcomes()) == ([], ["unclaimed"])

    assert not connect(*over_http).call("refund", order_id=order, amount=5).is_error

    assert "was started before" in said(shop.call("refund", order_id=order, amount=5))
    assert said(shop.call("refund", order_id=order, amount=5)).startswith("Pending")
    assert (ledger(), desk.outcomes()) == ([[order, 5]], ["succeeded", "unclaimed"])


@GENERATIONS
def test_nothing_runs_after_the_client_gave_up_and_a_cancelled_run_is_unknown(
    connect, desk, over_http, order, ledger, mode
):
    shop = connect("--hold", 30, *over_http, mode=mode)
    with pytest.raises(MCPError):
        shop.call("refund", order_id=order, amount=504, timeout=1)
    shop.list_tools()  # The cancellation has arrived by now.
    desk.approve()
    time.sleep(0.5)
    assert (ledger(), desk.outcomes()) == ([], ["unclaimed"])

    running = shop.start("refund", order_id=order, amount=504)
    until(ledger)
    running.cancel()

    until(lambda: desk.outcomes() == ["unknown"])


def test_by_default_it_answers_before_the_openai_agents_sdk_gives_up(connect, over_http, order):
    assert said(connect(*over_http).call("refund", order_id=order, amount=5, timeout=5)).startswith("Pending")


@GENERATIONS
def test_the_servers_question_goes_to_the_client_and_costs_no_second_approval(
    connect, desk, over_http, order, ledger, mode
):
    async def answer(context, params):
        return types.ElicitResult(action="accept", content={"size": "small"})

    shipping = connect("--hold", 30, *over_http, mode=mode, elicitation_callback=answer).start(
        "ship", order_id="x"
    )
    desk.approve(order_id=order)

    assert said(shipping.result()).startswith("Box: small")
    assert (ledger(), desk.outcomes()) == ([[order, "small"]], ["succeeded"])


@GENERATIONS
def test_or_to_reviewers_whose_answer_goes_in_only_during_a_live_call(
    connect, desk, over_http, order, ledger, mode
):
    shop = connect("--hold", 0, "--elicit", *over_http, mode=mode)
    first = shop.start("ship", order_id=order)
    desk.approve()
    first.result()
    until(lambda: "no answer yet" in said(shop.call("ship", order_id=order)))

    assert desk.answer({"size": "large"})["instructions"] == "Which box?"
    time.sleep(0.5)
    assert ledger() == []

    assert said(shop.call("ship", order_id=order)) == "Box: large"
    assert len(desk.reviews()) == 2


def test_ask_human(connect, desk, over_http):
    shop = connect("--hold", 0, *over_http)
    assert "no answer yet" in said(shop.call("ask_human", question="Which colour?"))
    desk.answer("Green")

    answered = shop.call("ask_human", question="Which colour?")

    assert (said(answered), answered.is_error) == ('A person answered: "Green"', False)
    assert "ask_human" not in str(connect("--no-ask-human", *over_http).list_tools())


def test_an_outage_a_restart_an_expiry_and_policy(new_site, monkeypatch, connect, over_http, order, ledger):
    rules = [
        {"name": "tiny", "when": "args.amount == 1", "effect": "allow"},
        {"name": "brief", "when": "args.amount == 2", "effect": "review", "timeout": 1},
    ]
    site = new_site().populate(policy={"rules": rules})
    monkeypatch.setenv("SECONDKEY_URL", site.url)
    monkeypatch.setenv("SECONDKEY_KEY", site.keys["support-bot"])
    assert "not executed" in said(connect("--hold", 0, *over_http).call("refund", order_id=order, amount=1))
    shop, desk = connect("--hold", 60, *over_http), Desk(site.start())

    twins = [shop.start("refund", order_id=order, amount=1) for _ in range(3)]
    assert [each.result().is_error for each in twins] == [False] * 3
    assert "Nobody decided" in said(shop.call("refund", order_id=order, amount=2))
    waiting = shop.start("refund", order_id=order, amount=3)
    review = desk.next()
    site.kill()
    site.start()
    desk.approve(review)

    assert not waiting.result().is_error
    assert ledger() == [[order, 1]] * 3 + [[order, 3]]


def test_a_server_that_dies_in_a_call_leaves_it_unknown(connect, desk, over_stdio, order):
    dying = connect("--hold", 30, *over_stdio).start("refund", order_id=order, amount=666)
    desk.approve()

    with pytest.raises(MCPError):
        dying.result()
    assert desk.outcomes() == ["unknown"]
