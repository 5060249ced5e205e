"""The API as its users call it, in process or over a socket."""

import secrets
from dataclasses import dataclass
from functools import cache

import httpx
from django.test import Client

from core import exactjson


@dataclass
class Reply:
    status_code: int
    text: str
    headers: object

    def json(self):
        return exactjson.loads(self.text)

    def __getitem__(self, name):
        return self.json()[name]

    def expect(self, *statuses):
        assert self.status_code in statuses, self.text
        return self.json()


@cache
def http():
    return httpx.Client(timeout=70, limits=httpx.Limits(max_connections=None, max_keepalive_connections=0))


class Caller:
    def __init__(self, key, *, url=None, account=None):
        self.key, self.url, self.account = key, url, account

    def request(self, method, path, body=None, content_type="application/json"):
        path = path if path.startswith("/") else f"/api/v1/{path}"
        content = body if isinstance(body, bytes) else b"" if body is None else exactjson.dumps(body).encode()
        headers = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        if self.url:
            headers["Content-Type"] = content_type
            reply = http().request(method, self.url + path, content=content, headers=headers)
        else:
            reply = Client().generic(method, path, content, content_type, headers=headers)
        return Reply(reply.status_code, reply.content.decode(), reply.headers)

    def post(self, path, body=None, **fields):
        return self.request("POST", path, fields if body is None else body)

    def read(self, path):
        return self.request("GET", path).expect(200)

    def propose(self, tool="refund", arguments=None, **fields):
        arguments = {"order_id": "A-1", "amount": 120} if arguments is None else arguments
        return self.post("reviews", tool=tool, arguments=arguments, **fields).expect(201)

    def get(self, review, query=""):
        return self.read(f"reviews/{review['id']}{query}")

    def act(self, review, action, **fields):
        return self.post(f"reviews/{review['id']}/{action}", **fields)

    def decide(self, review, decision, **fields):
        return self.act(review, "decision", decision=decision, payload_hash=review["payload_hash"], **fields)

    def approve(self, review, **fields):
        return self.decide(review, "approve", **fields)

    def reject(self, review, **fields):
        return self.decide(review, "reject", **fields)

    def claim(self, review, claim_id=None):
        return self.act(review, "claim", claim_id=claim_id or secrets.token_hex())

    def report(self, review, claim_id, status="succeeded", **fields):
        return self.act(review, "outcome", claim_id=claim_id, status=status, **fields)

    def events(self, review):
        return [event["type"] for event in self.read(f"reviews/{review['id']}/events")["results"]]

    def start(self, workflow, input=None, **fields):
        return self.post(f"workflows/{workflow}/runs", input=input or {}, **fields).expect(201)

    def run(self, run, query=""):
        """With its steps by id."""
        run = self.read(f"runs/{run['id']}{query}")
        return run | {"steps": {step["id"]: step for step in run["steps"]}}

    def on_run(self, run, action, **fields):
        return self.post(f"runs/{run['id']}/{action}", **fields)

    def pending(self):
        return self.read("reviews?state=pending&limit=200")["results"]

    @property
    def browser(self):
        """This person's signed-in session, in process."""
        client = Client()
        client.force_login(self.account)
        return client
