import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.api import http


class Relay(ThreadingHTTPServer):
    """Stands before a real server. `tamper(path, reply)` returns (status, body), or None to hang up."""

    def __init__(self, upstream, tamper):
        super().__init__(("127.0.0.1", 0), Handler)
        self.upstream, self.tamper = upstream, tamper
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *details):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def relay(self):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {"Authorization": self.headers["Authorization"]}
        reply = http().request(
            self.command, self.server.upstream + self.path, content=content, headers=headers
        )
        if answer := self.server.tamper(self.path, reply):
            self.send_response(answer[0])
            self.end_headers()
            self.wfile.write(answer[1])

    do_GET = do_POST = relay

    def log_message(self, *details):
        pass
