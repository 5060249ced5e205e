import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from core import exactjson


class Received(NamedTuple):
    method: str
    path: str
    headers: object
    text: str

    @property
    def body(self):
        return exactjson.loads(self.text) if self.text else None


class Raw(NamedTuple):
    status: int
    body: bytes = b""
    headers: tuple = (("Content-Type", "application/json"),)


HANG_UP = object()


class Endpoint(ThreadingHTTPServer):
    """A recording tool on loopback. By default it echoes the body.

    `answers[path]` is JSON, a Raw, HANG_UP, a function of the body, or an iterator of those.
    """

    request_queue_size = 128

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.received, self.answers = [], {}
        self.release = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *details):
        self.release.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A caller that gave up is part of many tests."""

    def runs(self, name):
        return {"http": {"url": f"{self.url}/{name}"}}

    def calls(self, name):
        return [request for request in self.received if request.path == f"/{name}"]

    def bodies(self, name):
        return [request.body for request in self.calls(name)]

    def stall(self, body):
        self.release.wait(120)
        return body


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(length := int(self.headers.get("Content-Length", 0)))
        if len(body) < length:
            return  # Its sender was killed. No real server would act on half a request.
        request = Received(self.command, self.path, self.headers, body.decode(errors="surrogateescape"))
        self.server.received.append(request)
        answer = self.server.answers.get(self.path.removeprefix("/"), lambda body: body)
        answer = next(answer) if hasattr(answer, "__next__") else answer
        answer = answer(request.body) if callable(answer) else answer
        if answer is not HANG_UP:
            answer = answer if isinstance(answer, Raw) else Raw(200, exactjson.dumps(answer).encode())
            self.send_response(answer.status)
            for name, value in ({"Content-Length": len(answer.body)} | dict(answer.headers)).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer.body)

    do_GET = do_POST = do_PUT = answer

    def log_message(self, *details):
        pass
