"""A server behind the gateway that misbehaves, and a client that sends only plain JSON."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import http
from tests.support.endpoint import HANG_UP, Endpoint, Raw
from tests.support.site import Site
from tests.support.waiting import until

BODY_BYTES = 200_000
STREAM = (("Content-Type", "text/event-stream"),)
DONE = '{"jsonrpc": "2.0", "id": ID, "result": {"content": [{"type": "text", "text": "Done"}]}}'
REFUSAL = '{"jsonrpc": "2.0", "id": null, "error": {"code": -32000, "message": "Bad key hush"}}'
# Pydantic writes an unbounded number like this.
SCHEMA = {"type": "object", "properties": {"size": {"maximum": float("inf")}}}
TOO_DEEP = json.loads('{"items":' * 99 + "{}" + "}" * 99)
TOOLS = [{"name": name, "inputSchema": SCHEMA} for name in ("free", "gated", "held", "refund")]


def result(text):
    return '{"jsonrpc": "2.0", "id": ID, "result": ' + text + "}"


def events(*texts):
    return "".join(f"data: {text}\n\n" for text in texts)


REPLIES = {
    "done": Raw(200, DONE),
    "odd content": Raw(200, result('{"content": 5}')),
    "not a number": Raw(200, result('{"content": [], "structuredContent": {"x": NaN}}')),
    "deep": Raw(200, result("[" * 50_000 + "]" * 50_000)),
    "huge": Raw(200, result(f'"{"x" * 5 * BODY_BYTES}"')),
    "huge event": Raw(200, f"data: {'x' * 1000}\n" * 1000, STREAM),
    "another's answer first": Raw(200, events(result('{"isError": true}').replace("ID", "9"), DONE), STREAM),
    "asks the client": Raw(200, events('{"jsonrpc": "2.0", "id": 9, "method": "ping"}', DONE), STREAM),
    "400": Raw(400, REFUSAL),
    "401": Raw(401, REFUSAL),
    "404": Raw(404, REFUSAL),
}


def answer(body):
    if "method" not in body:
        return HANG_UP
    if "id" not in body:
        return Raw(202)
    if body["method"] == "tools/call":
        reply = REPLIES[body["params"]["arguments"]["reply"]]
    else:
        said = {"protocolVersion": "2025-11-25", "tools": [*TOOLS, {"name": "deep", "inputSchema": TOO_DEEP}]}
        reply = Raw(200, result(json.dumps(said)), (("Mcp-Session-Id", "theirs"),))
    return reply._replace(body=reply.body.replace("ID", json.dumps(body["id"])).encode())


@pytest.fixture(scope="module")
def behind():
    with Endpoint() as endpoint:
        endpoint.answers["mcp"] = answer
        yield endpoint


@pytest.fixture(scope="module")
def site(tmp_path_factory, behind):
    variables = {"SECONDKEY_MAX_BODY_BYTES": str(BODY_BYTES), "KEY": "hush\n", "ODD_KEY": "hüsh"}
    site = Site(tmp_path_factory.mktemp("gateway") / "site", "sqlite", **variables)
    server = {"url": f"{behind.url}/mcp", "agents": ["support-bot"]}
    servers = [
        server | {"name": "files", "headers": {"X-Key": "env:KEY"}},
        server | {"name": "odd", "headers": {"X-Key": "env:ODD_KEY"}},
    ]
    rules = [
        {"name": "free", "tools": ["files.free"], "effect": "allow"},
        {"name": "small", "tools": ["files.refund"], "when": "args.n < 10", "effect": "allow"},
        {"name": "held", "tools": ["files.held"], "effect": "allow", "review_result": True},
    ]
    yield site.populate(mcp_servers=servers, policy={"rules": rules}).start()
    site.close()


def send(site, method, at="files", session=None, **params):
    headers = {"Authorization": f"Bearer {site.keys['support-bot']}"}
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return http().post(f"{site.url}/mcp/{at}", json=body, headers=headers | (session or {}))


def call(site, tool, reply, session=None, **more):
    return send(site, "tools/call", session=session, name=tool, arguments={"reply": reply, **more})


def outcome(site):
    return site["support-bot"].read("reviews")["results"][0]["execution"]["state"]


@pytest.mark.parametrize(
    ("reply", "recorded", "said"),
    [
        ("odd content", "succeeded", '"content":5'),
        ("deep", "unknown", "may or may not have run"),
        ("huge", "unknown", "over 800,000 bytes"),
        ("huge event", "unknown", "over 800,000 bytes"),
        ("another's answer first", "succeeded", "Done"),
        ("asks the client", "succeeded", "Done"),
        ("400", "failed", "Bad key"),
        ("401", "failed", "Check its address and headers"),
    ],
)
def test_the_record_and_the_client_get_the_true_outcome(site, reply, recorded, said):
    assert said in call(site, "free", reply).text
    assert outcome(site) == recorded


def test_a_client_is_told_to_begin_again_when_the_server_has_forgotten_its_session(site):
    session = {"Mcp-Session-Id": send(site, "initialize").headers["Mcp-Session-Id"]}

    assert call(site, "free", "404", session).status_code == 404
    assert outcome(site) == "failed"


def test_odd_schemas_and_headers_break_nothing_else(site, behind):
    listed = send(site, "tools/list").json()["result"]["tools"]

    assert listed == TOOLS
    assert behind.calls("mcp")[-1].headers["X-Key"] == "hush"
    assert "not plain ASCII" in send(site, "tools/list", at="odd").text


def test_a_held_result_keeps_what_is_not_json_as_text(site):
    with ThreadPoolExecutor() as threads:
        held = threads.submit(call, site, "held", "not a number")
        site["rita"].approve(until(site["rita"].pending)[0]).expect(200)

    assert held.result().json()["result"]["structuredContent"] == {"x": "NaN"}


def test_calls_that_are_approved_together_share_their_check_of_the_tools(site, behind):
    def after_the_approvals(body):
        behind.release.wait(8)
        return answer(body)

    with ThreadPoolExecutor(5) as threads:
        calls = [threads.submit(call, site, "gated", "done", n=n) for n in range(5)]
        until(lambda: len(site["rita"].pending()) == 5)
        behind.received.clear()
        behind.answers["mcp"] = after_the_approvals
        for review in site["rita"].pending():
            site["rita"].approve(review).expect(200)
        behind.release.set()

    assert all("Done" in each.result().text for each in calls)
    assert [body["method"] for body in behind.bodies("mcp")].count("tools/list") < 5


def test_without_a_session_a_rejection_holds_for_the_run_that_the_client_names(site):
    def in_run(name, n):
        return call(site, "refund", "done", {"Secondkey-Run-Id": name}, n=n).text

    with ThreadPoolExecutor() as threads:
        for n, why in [(100, "No rule matched"), (1, "earlier in this run")]:
            waiting = threads.submit(in_run, "first", n)
            [review] = until(site["rita"].pending)
            site["rita"].reject(review).expect(200)
            assert (why in review["rule_reason"], "rejected" in waiting.result()) == (True, True)

        waiting = threads.submit(in_run, "", 200)
        site["rita"].reject(until(site["rita"].pending)[0]).expect(200)
        assert "rejected" in waiting.result()

    assert "Done" in in_run("second", 2)
    assert "Done" in in_run("", 3)
