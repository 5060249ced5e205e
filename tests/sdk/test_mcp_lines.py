"""The proxy, line by line, in front of a server that only records what reaches it."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.desk import Desk
from tests.support.endpoint import HANG_UP, Handler, Raw
from tests.support.waiting import until

PROXY = Path(sys.executable).with_name("secondkey-mcp")
EXACT = '{"id":12345678901234567890,"sum":0.10}'
CALL = f'"method": "tools/call", "params": {{"name": "pay", "arguments": {EXACT}}}'


def stream(text):
    return Raw(200, text.encode(), (("Content-Type", "text/event-stream"), ("Mcp-Session-Id", "one")))


@pytest.fixture
def proxy(shared_site, tmp_path):
    def start(*words, **environment):
        words = words or ["--", "sh", "-c", f"cat > {tmp_path}/received"]
        settings = {"SECONDKEY_URL": shared_site.url, "SECONDKEY_KEY": shared_site.keys["support-bot"]}
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        started.append(
            subprocess.Popen(
                [PROXY, *words], env=os.environ | settings | environment, text=True, bufsize=1, **pipes
            )
        )
        return started[-1]

    started = []
    yield start
    for process in started:
        process.kill()
        process.communicate()


def test_nothing_that_could_hide_a_call_gets_through(proxy, tmp_path):
    lines = [
        f'[{{"jsonrpc": "2.0", "id": 1, {CALL}}}]',
        f'{{"jsonrpc": "2.0", "id": 2, {CALL}, "method": "ping"}}',
        f'{{"jsonrpc": "2.0", "id": 3, {CALL}',
        f'{{"jsonrpc": "2.0", {CALL}}}',
        '{"jsonrpc": "2.0", "id": 4, "method": "tools/call", "params": {"name": "pay", "arguments": "{}"}}',
        '{"jsonrpc": "2.0", "id": 5, "method": "ping"}',
    ]

    replies, _ = proxy().communicate("\r\n".join(lines) + "\r\n")

    assert [json.loads(line)["error"]["code"] for line in replies.splitlines()] == [
        -32600,
        -32700,
        -32700,
        -32602,
    ]
    assert (tmp_path / "received").read_text() == '{"jsonrpc":"2.0","id":5,"method":"ping"}\n'


@pytest.mark.parametrize("client_stays", [True, False])
def test_every_digit_is_kept_and_a_client_that_has_left_gets_nothing_run(
    proxy, shared_site, tmp_path, client_stays
):
    desk, process = Desk(shared_site), proxy()
    process.stdin.write(f'{{"jsonrpc": "2.0", "id": 1, {CALL}}}\n')
    review = desk.next()
    if not client_stays:
        assert process.communicate() == ("", "")

    desk.approve(review)

    if client_stays:
        assert EXACT in until((tmp_path / "received").read_text)
    else:
        assert ((tmp_path / "received").read_text(), desk.outcomes()) == ("", ["unclaimed"])


def test_headers_go_along_and_a_forgotten_session_is_begun_again(proxy, endpoint, monkeypatch):
    # The proxy listens in the background, which must not use up an answer.
    monkeypatch.setattr(Handler, "do_GET", lambda handler: handler.send_error(405))

    def hello(session):
        headers = (("Content-Type", "application/json"), ("Mcp-Session-Id", session))
        return Raw(200, b'{"jsonrpc": "2.0", "id": 1, "result": {"protocolVersion": "2025-11-25"}}', headers)

    endpoint.answers["mcp"] = iter(
        [hello("one"), Raw(404), hello("two"), {"jsonrpc": "2.0", "id": 2, "result": {}}, *[Raw(405)] * 9]
    )
    process = proxy("--url", f"{endpoint.url}/mcp", "--header", "Authorization: env:TOKEN", TOKEN="Bearer t")

    for id, method in [(1, "initialize"), (2, "ping")]:
        process.stdin.write(json.dumps({"jsonrpc": "2.0", "id": id, "method": method}) + "\n")
        assert "result" in json.loads(process.stdout.readline())

    posts = [each.headers for each in endpoint.received if each.method == "POST"]
    assert [each["Mcp-Session-Id"] for each in posts] == [None, "one", None, "two"]
    assert {each["Authorization"] for each in posts} == {"Bearer t"}


@pytest.mark.parametrize(
    ("words", "environment", "said"),
    [
        (["--", "no-such-program"], {}, "no-such-program"),
        (["--", "cat"], {"SECONDKEY_KEY": ""}, "Set SECONDKEY_KEY"),
        (["--hold", "1"], {}, "either a command"),
    ],
)
def test_a_wrong_start_names_its_cause(proxy, words, environment, said):
    _, errors = proxy(*words, **environment).communicate()

    assert (said in errors, "Traceback" in errors) == (True, False)


def test_an_approval_for_one_server_is_not_spent_on_its_twin(proxy, shared_site):
    desk = Desk(shared_site)
    for count, database in enumerate(["staging", "production"], start=1):
        proxy(DATABASE=database).stdin.write(f'{{"jsonrpc": "2.0", "id": 1, {CALL}}}\n')

        assert len(desk.waiting(count)) == count


def test_an_odd_result_on_a_resumed_stream_reaches_the_client(proxy, shared_site, endpoint):
    hello = stream('data: {"jsonrpc": "2.0", "id": 1, "result": {}}\n\n')
    result = stream('id: 8\ndata: {"jsonrpc": "2.0", "id": 0, "result": {"content": null, "x": NaN}}\n\n')
    endpoint.answers["mcp"] = iter([hello, stream("id: 7\ndata:\n\n"), result])
    desk, process = Desk(shared_site), proxy("--url", f"{endpoint.url}/mcp")
    process.stdin.write('{"jsonrpc": "2.0", "id": 1, "method": "initialize"}\n')
    process.stdout.readline()

    process.stdin.write(f'{{"jsonrpc": "2.0", "id": 2, {CALL}}}\n')
    desk.approve()

    assert process.stdout.readline() == '{"jsonrpc":"2.0","id":2,"result":{"content":null,"x":NaN}}\n'
    assert endpoint.received[-1].headers["Last-Event-ID"] == "7"


@pytest.fixture
def approved_call(proxy, shared_site, endpoint):
    """Makes one call, which the HTTP server answers in these ways."""

    def start(*answers, **params):
        hello = stream('data: {"jsonrpc": "2.0", "id": 1, "result": {}}\n\n')
        endpoint.answers["mcp"] = iter([hello, *answers])
        desk, process = Desk(shared_site), proxy("--url", f"{endpoint.url}/mcp")
        send(process, "initialize")
        process.stdout.readline()
        send(process, "tools/call", name="pay", **params)
        desk.approve()
        return desk, process

    return start


def send(process, method, **params):
    process.stdin.write(
        json.dumps({"jsonrpc": "2.0", "id": method, "method": method, "params": params}) + "\n"
    )


def rpc(**fields):
    return {"jsonrpc": "2.0", "id": 0, **fields}


def tool_error(text):
    return rpc(result={"isError": True, "content": [{"type": "text", "text": text}]})


def outcome(desk):
    return until(lambda: [state for state in desk.outcomes() if state not in ("unclaimed", "claimed")])[0]


def test_a_server_that_is_down_when_the_stream_is_resumed_leaves_it_unknown(approved_call, endpoint):
    def accept_and_stop(body):
        endpoint.shutdown()
        endpoint.socket.close()
        return stream("id: 7\ndata:\n\n")

    desk, process = approved_call(accept_and_stop)

    assert "(ConnectError), so the request may or may not have run" in process.stdout.readline()
    assert outcome(desk) == "unknown"


REFUSAL = rpc(error={"code": -32602, "message": "Invalid params"})
PROGRESS = {"jsonrpc": "2.0", "method": "notifications/progress", "params": {"progressToken": 1}}
REPLIES = {
    "401": (Raw(401), "failed"),
    "303": (Raw(303), "unknown"),
    "refusal": (REFUSAL, "failed"),
    "after progress": (stream(f"data: {json.dumps(PROGRESS)}\n\ndata: {json.dumps(REFUSAL)}\n\n"), "unknown"),
    "bad output": (rpc(error={"code": -32602, "message": "Output validation error: no"}), "unknown"),
    "tool error": (tool_error("No such order"), "failed"),
    "tool timeout": (tool_error("Error executing tool pay: ReadTimeout"), "unknown"),
    "no result": (rpc(), "unknown"),
    "null error": (rpc(error=None, result={"content": ["odd"]}), "succeeded"),
}


@pytest.mark.parametrize("name", REPLIES)
def test_a_call_has_failed_only_if_it_did_not_run(approved_call, name):
    reply, expected = REPLIES[name]

    desk, _ = approved_call(reply, _meta={"progressToken": 1})

    assert outcome(desk) == expected


def test_a_refusal_after_the_tool_asked_for_input_leaves_it_unknown(approved_call):
    desk, process = approved_call(rpc(result={"resultType": "input_required", "requestState": "s"}), REFUSAL)
    process.stdout.readline()

    send(process, "tools/call", name="pay", requestState="s")

    assert outcome(desk) == "unknown"


@pytest.mark.parametrize(
    ("created", "method", "ending", "expected"),
    [
        ({"task": {"taskId": "t"}}, "tasks/result", tool_error("No such order"), "failed"),
        (
            {"resultType": "task", "taskId": "t"},
            "tasks/get",
            rpc(result={"status": "completed", "result": {}}),
            "succeeded",
        ),
        ({"task": {"taskId": "t"}}, "tasks/get", rpc(result={"status": "working"}), "unknown"),
    ],
)
def test_a_task_has_the_outcome_that_it_ends_with(approved_call, created, method, ending, expected):
    desk, process = approved_call(rpc(result=created), ending)
    process.stdout.readline()
    assert desk.outcomes() == ["claimed"]

    send(process, method, taskId="t")
    assert json.loads(process.stdout.readline())["result"] == ending["result"]
    process.communicate()

    assert desk.outcomes() == [expected]


DONE = rpc(result={"content": []})


@pytest.mark.parametrize("status", [307, 308])
def test_a_redirect_within_the_origin_is_followed(approved_call, endpoint, status):
    endpoint.answers["mcp/"] = DONE

    desk, _ = approved_call(Raw(status, headers=(("Location", "/mcp/"),)))

    assert outcome(desk) == "succeeded"
    [moved] = endpoint.calls("mcp/")
    assert (moved.body["params"]["name"], moved.headers["Mcp-Session-Id"]) == ("pay", "one")


def test_a_redirect_to_another_origin_is_not_followed(approved_call, endpoint):
    elsewhere = f"http://localhost:{endpoint.server_port}/other"

    desk, process = approved_call(Raw(307, headers=(("Location", elsewhere),)))

    assert "another origin" in process.stdout.readline()
    assert (outcome(desk), endpoint.calls("other")) == ("failed", [])


def test_a_cut_stream_is_resumed_from_its_last_whole_event_after_the_servers_pause(approved_call, endpoint):
    times = []

    def timed(answer):
        return lambda body: times.append(time.monotonic()) or answer

    cut = stream('id: 7\nretry: 900\ndata:\n\nid: 8\ndata: {"jsonr')
    cut = cut._replace(headers=(*cut.headers, ("Content-Length", 999)))

    desk, _ = approved_call(timed(cut), timed(HANG_UP), stream(f"data: {json.dumps(DONE)}\n\n"))

    assert outcome(desk) == "succeeded"
    assert [each.headers["Last-Event-ID"] for each in endpoint.received if each.method == "GET"] == ["7", "7"]
    assert times[1] - times[0] >= 0.9


def test_a_stateless_request_about_a_task_names_it_in_a_header(proxy, endpoint):
    endpoint.answers["mcp"] = rpc(result={})
    process = proxy("--url", f"{endpoint.url}/mcp")

    for method in ("tasks/get", "tasks/update", "tasks/cancel"):
        send(process, method, taskId="t-1", _meta={"io.modelcontextprotocol/protocolVersion": "2026-07-28"})
        process.stdout.readline()

    assert [each.headers["Mcp-Name"] for each in endpoint.received] == ["t-1"] * 3


def test_a_form_as_pydantic_writes_it_reaches_reviewers(proxy, shared_site, endpoint):
    fields = {
        "code": {"type": "string", "pattern": "^[A-Z]{3}$", "examples": ["ABC"]},
        "count": {"type": "integer", "exclusiveMinimum": 0, "multipleOf": 2},
        "note": {"anyOf": [{"type": "string", "format": "uuid"}, {"type": "null"}], "default": None},
        "size": {"$ref": "#/$defs/Size"},
        "sure": {"const": "yes", "type": "string"},
        "tags": {"type": "array", "items": {"$ref": "#/$defs/Size"}, "uniqueItems": True},
        "extras": {"type": "array", "items": {"type": "string"}},
    }
    form = {"type": "object", "properties": fields, "$defs": {"Size": {"enum": ["S", "L"], "type": "string"}}}

    def ask(schema):
        params = {"message": "Which?", "requestedSchema": schema}
        request = {"jsonrpc": "2.0", "id": "q", "method": "elicitation/create", "params": params}
        endpoint.answers["mcp"] = iter([stream(f"data: {json.dumps(request)}\n\n"), Raw(202)])
        endpoint.received.clear()
        send(process, "ping")

    def result():
        return until(lambda: endpoint.bodies("mcp")[1:])[0]["result"]

    desk, process = Desk(shared_site), proxy("--elicit", "--url", f"{endpoint.url}/mcp")
    ask(form)
    shown = desk.next()["response_schema"]["properties"]
    assert shown["code"]["description"] == "Must match the pattern ^[A-Z]{3}$."
    assert (shown["size"]["enum"], "extras" in shown) == (["S", "L"], False)
    desk.answer(answer := {"code": "ABC", "count": 2, "size": "L", "sure": "yes", "tags": ["S"]})
    assert result() == {"action": "accept", "content": answer}

    ask(form | {"required": ["extras"]})
    assert result() == {"action": "cancel"}
    assert "A list needs its choices" in process.communicate()[1]


def test_each_person_behind_a_proxy_gets_a_review_of_their_own(proxy, shared_site):
    desk = Desk(shared_site)
    for person in ("rita", "sam"):
        process = proxy("--on-behalf-of", person, "--", "sh", "-c", "cat > /dev/null")
        process.stdin.write(f'{{"jsonrpc": "2.0", "id": 1, {CALL}}}\n')
        until(lambda person=person: [each for each in waiting(shared_site) if each["on_behalf_of"] == person])

    reviews = {each["on_behalf_of"]: each for each in waiting(shared_site)}
    assert shared_site["rita"].approve(reviews["rita"]).status_code == 403
    desk.cancel_all()


def waiting(site):
    return site["support-bot"].read("reviews?state=pending&tool=pay")["results"]
