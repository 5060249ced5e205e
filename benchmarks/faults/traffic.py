"""Agents and reviewers who race each other, retry through outages, and note what they were told."""

import random
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import httpx

from secondkey.mcp import messages
from tests.support.api import Caller, http
from tests.support.mcp_server import McpStandIn
from tests.support.waiting import at_once, until

# Who pays: the agent, the server, a workflow's gated step, or an MCP server behind the gateway.
KINDS = ["claimed", "served", "run", "gateway"]
RACES = [("approve", "approve"), ("approve", "reject"), ("approve", "edit"), ("edit", "cancel")]
PATIENCE = 180
BOXES = [0, 1]  # A run ends by labelling each. A box's number is also its index.


def configuration(tool):
    def call(name, **fields):
        return {"id": name, "type": "tool", "tool_name": name, "input": "{{workflow.input}}", **fields}

    steps = [
        call("look"),
        call("pay"),
        {"id": "sign", "type": "approval", "depends_on": ["look"]},
        call("ship", depends_on=["pay", "sign"]),
        {"id": "rest", "type": "wait", "seconds": 0.2},
        call("label", for_each=BOXES, input={"number": "{{workflow.input.number}}", "box": "{{item}}"}),
    ]
    tools = [
        {"name": "look", "runs": tool.runs("look"), "idempotent": True},
        {"name": "pay", "runs": tool.runs("pay"), "requires_approval": True},
        {"name": "ship", "runs": tool.runs("ship")},
        {"name": "label", "runs": tool.runs("label")},
    ]
    shop = McpStandIn(tool, [{"name": "pay"}], lambda order: http().post(f"{tool.url}/pay", json=order))
    return {
        "tools": tools,
        "workflows": [{"name": "flow", "definition": {"steps": steps}}],
        "mcp_servers": [{"name": "shop", "url": shop.url, "agents": ["support-bot"]}],
    }


def effects_of(case, tool):
    """What the tool recorded, by step and index."""

    def made(name, box):
        return [b for b in tool.bodies(name) if (b["number"], b.get("box")) == (case.number, box)]

    calls = [("pay", None), ("ship", None), *(("label", box) for box in BOXES)]
    return {call: made(*call) for call in calls}


def states_in(run, agent):
    """By step and index."""
    items = agent.read(f"runs/{run['id']}/steps/label/items")["results"]
    states = {(step["id"], None): step["state"] for step in run["steps"]}
    return states | {("label", item["index"]): item["state"] for item in items}


class Patient(Caller):
    """Sends the same request again, to either web process, until one answers."""

    def __init__(self, key, urls, errors):
        self.callers, self.errors = [Caller(key, url=url) for url in urls], errors

    def request(self, *details):
        def attempt():
            try:
                reply = secrets.choice(self.callers).request(*details)
            except httpx.TransportError:
                return None
            if reply.status_code == 500:
                self.errors.append(details)
            return reply if reply.status_code < 500 else time.sleep(0.2)

        return until(attempt, PATIENCE)


@dataclass
class Case:
    """One payment, and every reply that acknowledged a write for it."""

    number: int
    kind: str
    path: str = ""
    decisions: list = field(default_factory=list)  # Each is the review as the reply showed it.
    claims: int = 0
    reported: bool = False


class Traffic:
    def __init__(self, cluster, tool, seed):
        urls = [f"http://127.0.0.1:{port}" for port in cluster.ports.values()]
        self.errors = []
        people = {name: Patient(key, urls, self.errors) for name, key in cluster.site.keys.items()}
        self.agent, self.admin = people["support-bot"], people["ada"]
        self.reviewers = [people["rita"], people["colin"]]
        self.tool, self.seed = tool, seed

    def _open(self, number):
        chance = random.Random(f"{self.seed} {number}")
        case = Case(number, chance.choice(KINDS))
        order, key = {"number": number, "amount": 100}, f"case {number}"
        if case.kind == "gateway":
            case.path = f"reviews/{until(partial(self._call_and_hang_up, order), PATIENCE)['id']}"
            return case, chance.choice(RACES)
        if case.kind == "run":
            run = self.agent.post("workflows/flow/runs", input=order, idempotency_key=key).expect(200, 201)
            case.path = f"runs/{run['id']}"
            return case, chance.choice(RACES)
        tool = "pay" if case.kind == "served" else "pay_myself"
        review = self.agent.post("reviews", tool=tool, arguments=order, idempotency_key=key).expect(200, 201)
        case.path = f"reviews/{review['id']}"
        return case, chance.choice(RACES)

    def see_through(self, number):
        case, race = self._open(number)
        if case.kind == "run":
            self._decide_run(case, race)
        else:
            review = self.agent.read(case.path)
            waiting = [partial(self._call_gateway, review["arguments"])] * (case.kind == "gateway")
            at_once(*waiting, *self._racers(case, review, race))
            if case.kind == "claimed":
                at_once(*[partial(self._pay, case, review)] * 2)  # Two copies of the agent.
            elif waiting:
                until(lambda: self._is_taken(case) or not at_once(*waiting * 2), PATIENCE)
                for repeat in self._pending_at_gateway(case.number):  # It came after the call had run.
                    self.agent.act(repeat, "cancel")
        return case

    def _call_gateway(self, order, patience=2):
        """MCP has no idempotency key, so a client sends each request once."""
        web = secrets.choice(self.agent.callers)
        params = {"name": "pay", "arguments": order}
        request = messages.request(secrets.token_hex(), "tools/call", params)
        with suppress(httpx.TransportError):
            key = {"Authorization": f"Bearer {web.key}"}
            if (
                http().post(f"{web.url}/mcp/shop", json=request, headers=key, timeout=patience).status_code
                == 500
            ):
                self.errors.append(request)

    def _call_and_hang_up(self, order):
        self._call_gateway(order, patience=0.3)
        return next(iter(self._pending_at_gateway(order["number"])), None)

    def _pending_at_gateway(self, number):
        pending = self.agent.read("reviews?state=pending&tool=shop.pay&limit=200")["results"]
        return [review for review in pending if review["arguments"]["number"] == number]

    def _is_taken(self, case):
        return self.agent.read(case.path)["execution"]["state"] != "unclaimed"

    def _decide_run(self, case, race):
        def gates():
            steps = self.agent.read(f"{case.path}?wait=5")["steps"]
            ids = [step["review_id"] for step in steps if step["id"] in ("pay", "sign")]
            return all(ids) and ids

        pay, sign = (self.reviewers[0].get({"id": id}) for id in until(gates, PATIENCE))
        race = [move.replace("cancel", "reject") for move in race]
        at_once(*self._racers(case, pay, race), *self._racers(case, sign, ["approve"]))

    def _racers(self, case, review, race):
        def make(person, move):
            edited = review["arguments"] | {"amount": 60}
            reply = {
                "approve": partial(person.approve, review),
                "reject": partial(person.reject, review),
                "edit": partial(person.approve, review, arguments=edited),
                "cancel": partial(self.agent.act, review, "cancel"),
            }[move]()
            reply.expect(200, 409)
            if reply.status_code == 200:
                case.decisions.append(reply.json())

        return [partial(make, person, move) for person, move in zip(self.reviewers, race, strict=False)]

    def _pay(self, case, review):
        claim_id = secrets.token_hex()
        reply = self.agent.claim(review, claim_id)
        if reply.status_code == 200 and reply["execution"]["claimed_by_you"]:
            case.claims += 1
            http().post(f"{self.tool.url}/pay", json=reply["arguments"])
            case.reported |= self.agent.report(review, claim_id).status_code == 200

    def settle(self, case):
        """Do as a person would about an unknown outcome: look at the tool's own records. Returns how many."""
        now = self.agent.read(case.path)
        if case.kind != "run":
            if is_unknown := now["execution"]["state"] == "unknown":
                status = "succeeded" if effects_of(case, self.tool)["pay", None] else "failed"
                self.admin.act(now, "settle", status=status).expect(200)
            return int(is_unknown)
        unknown = [call for call, state in states_in(now, self.agent).items() if state == "unknown"]
        for name, index in unknown:
            resolution = "succeeded" if effects_of(case, self.tool).get((name, index)) else "failed"
            which = {} if index is None else {"index": index}
            self.admin.on_run(now, f"steps/{name}/settle", resolution=resolution, **which).expect(200)
        return len(unknown)
