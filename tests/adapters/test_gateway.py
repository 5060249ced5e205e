"""The gateway, with the official client in front and a real MCP server behind."""

import json
import time
from contextlib import ExitStack, contextmanager

import httpx
import httpx2
import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client

from tests.adapters.test_mcp import GENERATIONS, Session, ledger, ledger_file, over_http, said  # noqa: F401
from tests.support.desk import Desk
from tests.support.site import Site
from tests.support.waiting import free_port, until

POLICY = {
    "rules": [
        {"name": "huge", "tools": ["shop.refund"], "when": "args.amount > 9000", "effect": "deny"},
        {"name": "secret", "tools": ["shop.refund"], "when": "args.amount == 7", "effect": "allow"}
        | {"review_result": True},
        {"name": "small", "tools": ["shop.refund"], "when": "args.amount < 10", "effect": "allow"},
        {"name": "own", "tools": ["shop.refund"], "when": "args.amount == 11", "effect": "review"}
        | {"requester_may_approve": True},
        {"name": "shipping", "tools": ["shop.ship"], "effect": "allow"},
    ]
}
ACCEPT = {"Accept": "application/json, text/event-stream"}


@pytest.fixture(scope="module")
def site(tmp_path_factory, over_http):  # noqa: F811
    site = Site(tmp_path_factory.mktemp("gateway") / "site", "sqlite")
    shop = {"name": "shop", "url": over_http[1], "agents": ["support-bot"], "roles": ["reviewers"]}
    site.populate(mcp_servers=[shop], policy=POLICY).start()
    for name in ("rita", "colin"):
        site.keys[f"{name} at shop"] = site.run("key", "--user", name, "--mcp", "shop").stdout.strip()
    yield site
    site.close()
    print(site.log()[-5000:])


@pytest.fixture
def desk(site):
    yield (desk := Desk(site))
    desk.cancel_all()


@pytest.fixture
def connect(site):
    @contextmanager
    def session(who, url, *, impatient=False, **options):
        # Under its own name, the client's calls are held for only 4 s.
        options |= {} if impatient else {"client_info": types.Implementation(name="tests", version="1")}
        http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {site.keys[who]}"}, timeout=60)
        client = Client(streamable_http_client(f"{url}/mcp/shop", http_client=http), **options)
        with start_blocking_portal() as portal, portal.wrap_async_context_manager(client) as opened:
            yield Session(portal, opened)

    with ExitStack() as stack:
        yield lambda who="support-bot", url=site.url, **options: stack.enter_context(
            session(who, url, **options)
        )


class Plain:
    """A session by hand, for what the official client would not send."""

    def __init__(self, site, who="support-bot"):
        self.url, self.headers = (
            f"{site.url}/mcp/shop",
            ACCEPT | {"Authorization": f"Bearer {site.keys[who]}"},
        )
        hello = {
            "protocolVersion": "2025-11-25",
            "capabilities": {},
            "clientInfo": {"name": "x", "version": "1"},
        }
        self.headers["Mcp-Session-Id"] = self.send("initialize", hello, id=0).headers["Mcp-Session-Id"]
        self.send("notifications/initialized")

    def send(self, method, params=None, **more):
        body = {"jsonrpc": "2.0", "method": method, "params": params or {}, **more}
        return httpx.post(self.url, json=body, headers=self.headers, timeout=60)

    def refund(self, order, amount, id=1):
        return self.send(
            "tools/call", {"name": "refund", "arguments": {"order_id": order, "amount": amount}}, id=id
        )


def pending_for(site, order):
    def found():
        return [
            each
            for each in site["ada"].read("reviews?scope=all&state=pending")["results"]
            if order in str(each)
        ]

    return until(found)


@GENERATIONS
def test_a_call_is_allowed_denied_edited_or_rejected(connect, desk, ledger, order, mode):  # noqa: F811
    shop = connect(mode=mode)
    assert {tool.name for tool in shop.list_tools().tools} == {"refund", "ship"}
    assert shop.read_resource("shop://hours").contents[0].text == "9 to 5"

    assert "Refunded 5" in said(shop.call("refund", order_id=order, amount=5))
    assert "Policy does not allow" in said(shop.call("refund", order_id=order, amount=9001))

    edited = shop.start("refund", order_id=order, amount=120)
    review = desk.next()
    assert (review["tool"], review["execution"]["by"]) == ("shop.refund", "server")
    assert desk.rita.approve(review, arguments={"order_id": order, "amount": "all"}).status_code == 400
    desk.approve(order_id=f"{order}-b", amount=100)
    assert "amount from 120 to 100" in said(edited.result())

    rejected = shop.start("refund", order_id=order, amount=130)
    desk.reject()
    assert (rejected.result().is_error, "Too much." in said(rejected.result())) == (True, True)
    assert ledger() == [[order, 5], [f"{order}-b", 100]]
    assert desk.outcomes() == ["succeeded", "void", "succeeded", "void"]


def test_an_approval_waits_for_a_repeat_which_any_process_can_take(connect, site, desk, ledger, order):  # noqa: F811
    assert "Pending review" in said(connect(impatient=True).call("refund", order_id=order, amount=120))
    review = desk.approve()
    assert desk.agent.claim(review).expect(409)["code"] == "run_by_server"
    other = site.serve(name="other", port=free_port())
    assert (ledger(), desk.outcomes()) == ([], ["unclaimed"])

    clients = [connect(url=url, impatient=True) for url in (site.url, other)]
    racing = [each.start("refund", order_id=order, amount=120) for each in clients]

    assert sum("Refunded 120" in said(each.result()) for each in racing) == 1
    assert ledger() == [[order, 120]]
    site.kill("other")


@GENERATIONS
def test_a_tools_question_and_progress_reach_the_client_on_one_claim(connect, desk, ledger, order, mode):  # noqa: F811
    async def answer(context, params):
        return types.ElicitResult(action="accept", content={"size": "large"})

    async def note(progress, total, message):
        heard.append(progress)

    shop, heard = connect(mode=mode, elicitation_callback=answer), []

    assert said(shop.call("ship", order_id=order)) == "Box: large"
    shop.start("refund", progress=note, order_id=order, amount=1).result()
    assert (ledger(), heard, desk.outcomes()) == ([[order, "large"], [order, 1]], [1], ["succeeded"] * 2)


@GENERATIONS
def test_a_held_result_reaches_the_model_only_as_released(connect, site, ledger, order, mode):  # noqa: F811
    shop = connect(mode=mode)
    withheld = shop.start("refund", order_id=order, amount=7)
    site["rita"].reject(pending_for(site, order)[0]).expect(200)
    assert ("withheld" in said(withheld.result()), "Refunded" in str(withheld.result())) == (True, False)

    assert "yet to release" in said(
        connect(mode=mode, impatient=True).call("refund", order_id=order, amount=7)
    )
    [result] = pending_for(site, order)
    released = {"content": [{"type": "text", "text": "Done."}], "structuredContent": {"result": "Done."}}
    site["rita"].approve(result, arguments={"result": released}).expect(200)

    assert said(shop.call("refund", order_id=order, amount=7)) == "Done."
    assert ledger() == [[order, 7]] * 2


def test_two_people_share_no_review_rejection_or_session(connect, site, ledger, order):  # noqa: F811
    calls = {
        name: connect(f"{name} at shop").start("refund", order_id=order, amount=120)
        for name in ("rita", "colin")
    }
    until(lambda: len(pending_for(site, order)) == 2)
    of = {each["on_behalf_of"]: each for each in pending_for(site, order)}
    assert {each["agent"] for each in of.values()} == {"mcp:shop"}
    assert site["rita"].approve(of["rita"]).expect(403)["code"] == "requester"

    site["colin"].reject(of["rita"]).expect(200)
    site["rita"].approve(of["colin"], auto_approve="run").expect(200)

    assert [calls[name].result().is_error for name in ("rita", "colin")] == [True, False]
    assert site["rita"].read("grants")["results"][0]["agent"] == "mcp:shop"
    assert "Refunded" in said(connect("colin at shop").call("refund", order_id=order, amount=120))
    assert "rejected this same call" in said(
        connect("rita at shop").call("refund", order_id=order, amount=120)
    )
    ritas, colins = Plain(site, "rita at shop"), Plain(site, "colin at shop")
    colins.headers["Mcp-Session-Id"] = ritas.headers["Mcp-Session-Id"]
    assert colins.send("ping", id=1).status_code == 404


def test_a_rule_can_let_the_person_approve_their_own_call(connect, site, order):
    call = connect("rita at shop").start("refund", order_id=order, amount=11)

    site["rita"].approve(pending_for(site, order)[0]).expect(200)

    assert "Refunded 11" in said(call.result())
    claimed = site["support-bot"].propose(
        "shop.refund", {"order_id": order, "amount": 11}, on_behalf_of="rita"
    )
    assert site["rita"].approve(claimed).expect(403)["code"] == "requester"
    site["support-bot"].act(claimed, "cancel").expect(200)


def test_a_cancelled_request_starts_nothing(site, desk, later, ledger, order):  # noqa: F811
    plain = Plain(site)
    waiting = later(plain.refund, order, 120)
    review = desk.next()

    assert plain.send("notifications/cancelled", {"requestId": 1}).status_code == 202
    desk.approve(review)

    assert "did not run" in waiting.result().text
    assert (ledger(), desk.outcomes()) == ([], ["unclaimed"])
    assert "Refunded 120" in plain.refund(order, 120, id=2).text


def test_the_stop_switch_holds_an_approved_call(site, desk, later, ledger, order):  # noqa: F811
    plain = Plain(site)
    waiting = later(plain.refund, order, 120)
    review = desk.next()
    site["ada"].post("stops")
    try:
        desk.approve(review)
        assert "stop switch" in plain.refund(order, 1, id=2).text
        time.sleep(0.3)
        assert ledger() == []
    finally:
        site["ada"].post("stops/lift")
    assert "Refunded 120" in waiting.result().text


def test_nothing_gets_around_the_gate(site, desk, ledger, order):  # noqa: F811
    plain, call = Plain(site), {"name": "refund", "arguments": {"order_id": order, "amount": 5000}}

    def post(content, **headers):
        sent = plain.headers | {"Content-Type": "application/json"} | headers
        return httpx.post(plain.url, content=content, headers=sent).status_code

    whole = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
    assert plain.send("tools/call", call).status_code == 400
    assert post(f"[{whole}]") == post(whole[:-1] + ', "method": "ping"}') == 400
    assert plain.send("ping", id="secondkey-1").status_code == 400
    assert post(whole, Origin="https://elsewhere.example") == 403
    assert post(whole, Authorization="") == post(whole, Authorization=f"Bearer {site.keys['rita']}") == 401
    assert (
        httpx.get(f"{site.url}/api/v1/reviews", headers=Plain(site, "rita at shop").headers).status_code
        == 401
    )
    assert "Unknown tool" in plain.send("tools/call", {"name": "refund "}, id=1).text
    named = desk.agent.propose("shop.refund", {"order_id": order, "amount": 5})
    assert (named["state"], named["execution"]["by"], ledger()) == ("approved", "agent", [])


def test_a_call_whose_gateway_is_killed_ends_unknown(site, desk, later, ledger, order):  # noqa: F811
    plain = Plain(site)
    plain.url = site.serve(name="doomed", port=free_port()) + "/mcp/shop"
    later(plain.refund, order, 504)
    desk.approve()
    until(ledger)

    site.kill("doomed")

    until(lambda: desk.outcomes() == ["unknown"])
    assert ledger() == [[order, 504]]
