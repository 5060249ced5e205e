import pytest

from tests.support import commands
from tests.support.api import Caller


def with_arguments(text):
    return b'{"tool": "refund", "arguments": %s}' % text


@pytest.mark.parametrize(
    ("body", "status", "code", "named"),
    [
        (b'{"tool": "refund",', 400, "malformed_json", "line 1, column 19"),
        (b"tool=refund", 400, "malformed_json", "line 1"),
        (b'{"tool": "r\xe9fund"}', 400, "bad_encoding", "UTF-8"),
        (b"", 400, "invalid", "tool"),
        (b"[]", 400, "invalid", "object"),
        (b"null", 400, "invalid", "object"),
        (b'{"tool": 5, "arguments": {}}', 400, "invalid", "tool: Expected text"),
        (b'{"tol": "x", "arguments": {}}', 400, "invalid", 'Did you mean "tool"'),
        (with_arguments(b"[1]"), 400, "invalid", "arguments: Expected an object"),
        (with_arguments(b'{"a": [NaN]}'), 400, "invalid_number", "arguments.a[0]"),
        (with_arguments(b'{"a": -Infinity}'), 400, "invalid_number", "arguments.a"),
        (with_arguments(b'{"a": 1e99999999999999999999}'), 400, "invalid_number", "arguments.a"),
        (with_arguments(b'{"a": %s}' % (b"9" * 5000)), 400, "invalid_number", "1,000"),
        (with_arguments(b'{"a": 1, "a": 2}'), 400, "duplicate_key", "arguments.a"),
        (with_arguments(rb'{"a": "\u0000"}'), 400, "invalid_text", "arguments.a"),
        (with_arguments(rb'{"\ud800": 1}'), 400, "invalid_text", "surrogate"),
        (with_arguments(b'{"a":' * 64 + b"1" + b"}" * 64), 400, "too_deep", "64"),
        (with_arguments(b"[" * 1_000_000), 400, "too_deep", "64"),
        (with_arguments(b'{"a": "%s"}' % (b"x" * 4 * 2**20)), 413, "body_too_large", "4,194,304"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_a_bad_body_is_refused_with_its_cause(agent, body, status, code, named):
    problem = agent.post("reviews", body).expect(status)

    assert problem["code"] == code
    assert named in problem["detail"]
    assert agent.pending() == []


def test_the_deepest_allowed_body_can_be_read_and_edited(agent, reviewer):
    review = agent.post("reviews", with_arguments(b'{"a":' * 63 + b"1" + b"}" * 63)).expect(201)

    assert reviewer.browser.get(review["url"]).status_code == 200
    assert reviewer.browser.get(review["url"] + "?edit=fields").status_code == 200


def test_order_and_every_digit_come_back_as_sent(agent):
    arguments = '{"z":9223372036854775807123,"a":0.10000000000000000000001,"m":[1.50,1e3,-0],"é":"😀"}'

    review = agent.post("reviews", with_arguments(arguments.encode()))

    assert f'"arguments":{arguments}' in agent.request("GET", f"reviews/{review['id']}").text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_body_saved_by_a_windows_editor_reads_the_same(agent, encoding):
    body = '{"tool": "refund",\r\n "arguments": {"name": "Zoë"}}\r\n'.encode(encoding)

    assert agent.post("reviews", body).expect(201)["arguments"] == {"name": "Zoë"}


def test_curl_needs_no_content_type(agent):
    assert agent.request(
        "POST", "reviews", with_arguments(b"{}"), "application/x-www-form-urlencoded"
    ).expect(201)


@pytest.mark.parametrize(
    "query", ["state=open", "cursor=a", "cursor=cD14", "cursor=bz05OTk5JnA9JTAw", "tool=%00"]
)
def test_a_bad_filter_is_refused(agent, query):
    assert agent.request("GET", f"reviews?{query}").expect(400)["errors"][0]["path"] == query.split("=")[0]


@pytest.mark.parametrize("query", ["wait=soon", "wait=-1", "wait=nan", "after=x"])
def test_a_bad_wait_is_refused(agent, query):
    assert agent.request("GET", f"reviews/{agent.propose()['id']}?{query}").status_code == 400


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [("GET", "reviews/7", 404), ("GET", "nothing", 404), ("DELETE", "reviews", 405)],
)
def test_a_wrong_route_is_a_problem_document_too(agent, method, path, status):
    assert agent.request(method, path).expect(status)["status"] == status


def test_the_schema_and_health_need_no_key(db):
    assert "/api/v1/reviews/{id}/claim" in Caller(None).request("GET", "/api/schema?format=json")["paths"]
    assert Caller(None).read("/healthz") == {"status": "ok"}


def test_the_schema_is_valid_and_complete():
    assert "operationId" in commands.run("spectacular", "--validate", "--fail-on-warn")
