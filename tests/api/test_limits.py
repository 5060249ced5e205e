"""Each limit has its documented default, lets through what just fits, and names itself when it refuses."""

import asyncio

import pytest

from core.api.asgi import WholeBodies
from tests.marketplace.building import draft, flow, tool
from tests.workflows.building import gate


def test_the_defaults_are_the_documented_ones(settings):
    documented = {
        "BODY_BYTES": 4 * 2**20,
        "JSON_DEPTH": 64,
        "REASON_CHARS": 10_000,
        "BATCH": 200,
        "STEPS": 500,
        "PENDING_REVIEWS": 10_000,
        "REQUESTS_A_SECOND": 1000,
    }

    assert {name: getattr(settings, f"SECONDKEY_MAX_{name}") for name in documented} == documented


def sized(size):
    return b'{"tool": "refund", "arguments": {}}'.ljust(size)


def nested(depth):
    return b'{"tool": "refund", "arguments": {}, "context": %s}' % (b"[" * (depth - 1) + b"]" * (depth - 1))


def workflow(steps):
    return {"name": "flow", "definition": {"steps": [gate(f"s{n}") for n in range(steps)]}}


def submission(steps):
    return draft(flow(*(tool(f"s{n}") for n in range(steps)), tools=["refund"]))


@pytest.mark.parametrize(
    ("name", "limit", "caller", "path", "body"),
    [
        ("BODY_BYTES", 100, "agent", "reviews", sized),
        ("JSON_DEPTH", 5, "agent", "reviews", nested),
        ("BATCH", 2, "reviewer", "reviews/decisions", lambda size: {"decisions": [{}] * size}),
        ("STEPS", 2, "administrator", "workflows", workflow),
        ("STEPS", 2, "submitter", "marketplace/submissions", submission),
    ],
)
def test_a_limit_follows_its_setting_exactly(request, settings, name, limit, caller, path, body):
    caller = request.getfixturevalue(caller)
    setattr(settings, f"SECONDKEY_MAX_{name}", limit)

    assert f"SECONDKEY_MAX_{name}" in caller.post(path, body(limit + 1)).expect(400, 413)["detail"]
    assert caller.post(path, body(limit)).status_code in (200, 201)


@pytest.mark.parametrize(("headers", "chunks_read"), [([(b"content-length", b"101")], 0), ([], 3)])
def test_an_oversized_body_is_refused_without_reading_the_rest(settings, headers, chunks_read):
    settings.SECONDKEY_MAX_BODY_BYTES = 100
    chunks, sent = [b"x" * 50] * 10, []

    async def receive():
        return {"type": "http.request", "body": chunks.pop(), "more_body": bool(chunks)}

    async def send(message):
        sent.append(message)

    asyncio.run(WholeBodies(app=None)({"path": "/api/v1/reviews", "headers": headers}, receive, send))

    assert (sent[0]["status"], 10 - len(chunks)) == (413, chunks_read)
    assert b"SECONDKEY_MAX_BODY_BYTES" in sent[1]["body"]


def test_a_reason_may_be_as_long_as_the_limit_in_characters(agent, reviewer, settings):
    settings.SECONDKEY_MAX_REASON_CHARS = 5
    review = agent.propose()

    assert "SECONDKEY_MAX_REASON_CHARS" in reviewer.reject(review, reason="é" * 6).expect(400)["detail"]
    assert reviewer.reject(review, reason="é" * 5).expect(200)["reason"] == "é" * 5


def test_every_route_that_takes_a_reason_holds_it_to_the_limit(targets, callers, settings):
    settings.SECONDKEY_MAX_REASON_CHARS = 5
    schema = callers["agent"].read("/api/schema?format=json")
    required = {"status": "failed", "resolution": "failed"}
    codes = {}

    for path, methods in schema["paths"].items():
        for method, operation in methods.items():
            if not (content := operation.get("requestBody", {}).get("content", {}).get("application/json")):
                continue
            component = content["schema"]["$ref"]
            fields = schema["components"]["schemas"][component.rpartition("/")[2]]["properties"]
            place, known = targets.get(operation["operationId"], ({}, {}))
            for field in fields.keys() & {"reason", "internal_note", "text", "reviewMessage"}:
                body = {key: required[key] for key in required if key in fields} | known | {field: "x" * 6}
                replies = [each.request(method, path.format(**place), body) for each in callers.values()]
                codes[path, field] = {reply.text and reply.json().get("code") for reply in replies}

    assert len(codes) >= 15
    assert [route for route in codes if "too_long" not in codes[route]] == []
