"""sdk/typescript/test/shared-cases.test.ts plays the same file."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import pytest

from secondkey import Gate, OutcomeUnknown, values

SHARED = values.loads(Path(__file__).with_name("shared_cases.json").read_text())


def http_error(status):
    return httpx.HTTPStatusError("Refused.", request=None, response=httpx.Response(status))


def caused_by(cause):
    error = RuntimeError("The refund broke.")
    error.__cause__ = cause
    return error


ERRORS = {
    "a plain error": ValueError("No such order."),
    "a 404": http_error(404),
    "a 502": http_error(502),
    "a refused connection": caused_by(ConnectionRefusedError()),
    "a reset connection": caused_by(ConnectionResetError()),
    "a timeout": TimeoutError(),
    "a wrapped timeout": caused_by(TimeoutError()),
    "OutcomeUnknown": OutcomeUnknown(),
}


class Scripted(BaseHTTPRequestHandler):
    def do_POST(self):
        body = values.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        name = {"reviews": "propose", "r1": "get"}.get(last := self.path.split("?")[0].split("/")[-1], last)
        self.server.heard.append((name, body))
        reply = next(self.server.replies, {"status": 400, "code": "unexpected"})
        if reply == "lost":
            return
        if "status" in reply:
            text = (
                reply["text"] if "text" in reply else values.dumps({"detail": "No.", "code": reply["code"]})
            )
        else:
            review, given = SHARED["review"], self.server.arguments
            execution = review["execution"] | reply.get("execution", {})
            edited = {"was_edited": "arguments" in reply, "arguments": given, "original_arguments": given}
            text = values.dumps(review | edited | reply | {"execution": execution})
        self.send_response(reply.get("status", 200))
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(text.encode())

    do_GET = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def server():
    with HTTPServer(("127.0.0.1", 0), Scripted) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("case", SHARED["cases"], ids=lambda case: case["name"])
def test_the_python_sdk_plays(server, case):
    exchanges, ran, thrown = case["exchanges"], [], ERRORS[case["throws"]] if "throws" in case else None
    server.heard, server.replies = [], (each["reply"] for each in exchanges)
    server.arguments = case.get("arguments", SHARED["arguments"])
    url = f"http://127.0.0.1:{server.server_port}"
    gate = Gate(url, "key", wait=case.get("wait", 20), retry_for=case.get("retry", 20))

    @gate.requires_approval(**case.get("options", {}))
    def refund(order_id: str, amount: type(server.arguments["amount"])):
        ran.append({"order_id": order_id, "amount": amount})
        if thrown:
            raise thrown
        return "done"

    try:
        ending = {"returns": refund(**server.arguments)}
    except Exception as error:
        ending = {"raises": "its own error" if error is thrown else type(error).__name__}

    assert ending == {name: case[name] for name in ("returns", "raises") if name in case}
    assert ran == case["ran"]
    assert [name for name, _ in server.heard] == [each["request"] for each in exchanges]
    for (_, body), exchange in zip(server.heard, exchanges, strict=True):
        assert body | exchange.get("sent", {}) == body
    for field, requests in {"idempotency_key": ["propose"], "claim_id": ["claim", "outcome"]}.items():
        assert len({body[field] for name, body in server.heard if name in requests}) <= 1
