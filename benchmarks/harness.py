"""Real servers for benchmarks, from the tests' own parts."""

import argparse
import http.client
import json
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.support.site import PASSWORD, Site

SUPPORT = Path(__file__).with_name("support")


def options(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--postgres", action="store_true", help="PostgreSQL and Redis, instead of SQLite.")
    return parser.parse_args()


@contextmanager
def site(postgres, **environment):
    with tempfile.TemporaryDirectory() as folder:
        made = Site(
            Path(folder) / "site",
            "postgres" if postgres else "sqlite",
            PYTHONPATH=str(SUPPORT),
            **environment,
        )
        try:
            yield made
        finally:
            made.close()


def browser(site, username):
    client = httpx.Client(base_url=site.url, timeout=60)
    client.get("/admin/login/")
    form = {"username": username, "password": PASSWORD, "csrfmiddlewaretoken": client.cookies["csrftoken"]}
    client.post("/admin/login/", data=form)
    return client


class Light(threading.local):
    """A client with a connection for each thread. It shares the cores with the server, so it does little."""

    def __init__(self, port, key):
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=70)
        self.headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}

    def send(self, path, body=None):
        data = None if body is None else json.dumps(body).encode()
        self.connection.request("GET" if body is None else "POST", f"/api/v1/{path}", data, self.headers)

    def receive(self):
        reply = self.connection.getresponse()
        text = reply.read()
        assert reply.status < 300, text
        return json.loads(text)

    def __call__(self, path, body=None):
        self.send(path, body)
        return self.receive()
