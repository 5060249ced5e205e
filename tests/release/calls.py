"""The calls that the server makes: each way to ask for one, in each state that an upgrade can find it in."""

from typing import NamedTuple

from tests.support.endpoint import Raw

OK, REFUSED, BUSY, UNCLEAR = Raw(200, b'{"receipt": 7}'), Raw(400), Raw(429), Raw(503)
STALLS = object()

AGENT_WAYS = ["approved", "edited", "allowed"]
STEP_WAYS = ["step", "gated", "nested"]
WAYS = AGENT_WAYS + STEP_WAYS
TOOLS = ["plain", "idempotent", "offline"]  # Nothing listens for the last until the release has stopped.
MAX_ATTEMPTS = 4


class Case(NamedTuple):
    name: str
    tool: str
    released_answer: object  # What the tool tells the release.
    later_answer: object  # What it tells today's code.
    later_requests: int
    ends: str
    ends_without_review: str | None = None


ENDED = [
    Case("succeeded", "plain", OK, OK, 0, "succeeded"),
    Case("failed", "plain", REFUSED, OK, 0, "failed"),
    Case("unknown", "plain", UNCLEAR, OK, 0, "unknown"),
]
PARKED = Case("parked", "plain", OK, OK, 1, "succeeded")
RETRYING = [
    Case("never left", "offline", None, OK, 1, "succeeded"),
    Case("turned away, then refused", "idempotent", BUSY, REFUSED, 1, "failed"),
    Case("always turned away", "idempotent", BUSY, BUSY, MAX_ATTEMPTS - 1, "failed"),
    Case("may have run, then succeeds", "idempotent", UNCLEAR, OK, 1, "succeeded"),
    Case("may have run, then refused", "idempotent", UNCLEAR, REFUSED, 1, "unknown", "failed"),
]
IN_FLIGHT = [
    Case("in flight", "plain", STALLS, OK, 0, "unknown"),
    Case("in flight and idempotent", "idempotent", STALLS, OK, 1, "succeeded"),
]
QUEUED = Case("queued", "plain", OK, OK, 1, "succeeded")
CASES = {case.name: case for case in [*ENDED, PARKED, *RETRYING, *IN_FLIGHT, QUEUED]}


def tools(online, offline):
    return [
        {
            "name": f"{way}-{tool}",
            "idempotent": tool == "idempotent",
            "runs": {"http": {"url": f"{offline if tool == 'offline' else online}/call"}},
        }
        for way in WAYS
        for tool in TOOLS
    ]


def workflows():
    for tool in TOOLS:
        step = {"id": "call", "input": "{{workflow.input}}"}
        call = step | {"type": "tool", "retry": {"max_attempts": MAX_ATTEMPTS}}
        steps = {
            "step": call | {"tool_name": f"step-{tool}"},
            "gated": call | {"tool_name": f"gated-{tool}", "requires_approval": True},
            "nested": step | {"type": "workflow", "workflow": f"step-{tool}"},
        }
        yield from ({"name": f"{way}-{tool}", "definition": {"steps": [steps[way]]}} for way in STEP_WAYS)


def arguments(way, case):
    return {"way": way, "case": case.name, "amount": 50}


def ask(agent, reviewer, way, case):
    """Makes the call due, and returns its review or its run."""
    name, given = f"{way}-{case.tool}", arguments(way, case)
    if way in STEP_WAYS:
        run = agent.start(name, given)
        if way == "gated":
            reviewer.approve(reviewer.get({"id": run["steps"][0]["review_id"]})).expect(200)
        return run
    if way == "edited":
        return reviewer.approve(agent.propose(name, given | {"amount": 500}), arguments=given).expect(200)
    review = agent.propose(name, given)
    return review if way == "allowed" else reviewer.approve(review).expect(200)


def state(reader, way, asked):
    """The review's execution, or the state of the step that makes the call."""
    if way in AGENT_WAYS:
        return reader.get(asked)["execution"]["state"]
    return step(reader, asked)[1]["state"]


def step(reader, run):
    """The step that makes the call, after the run or sub-run that holds it."""
    found = reader.run(run)["steps"]["call"]
    return step(reader, {"id": found["sub_run_id"]}) if found["sub_run_id"] else (run, found)


def ending(way, case):
    return (way in ("step", "nested") and case.ends_without_review) or case.ends
