import pytest

from core import exactjson


@pytest.fixture
def define(administrator, endpoint, apply):
    """Saves steps as a workflow through the API, and returns the reply."""
    apply(
        {"roles": ["finance", "directors"], "agents": [{"name": "worker", "runs": endpoint.runs("worker")}]}
    )

    def save(*steps, name="flow", status=201, by=administrator, **keys):
        body = exactjson.dumps({"name": name, "definition": {"steps": list(steps), **keys}})
        return by.post("workflows", body.replace("ENDPOINT", endpoint.url).encode()).expect(status)

    return save


@pytest.fixture
def play(define, agent, reviewer, background):
    """Saves steps, starts a run, and returns a function that gives the run once nothing is due."""

    def start(*steps, input=None, by=agent, on_behalf_of=None, **keys):
        if steps:
            define(*steps, **keys)
        started = by.start("flow", input, on_behalf_of=on_behalf_of)

        def now():
            background()
            return by.run(started)

        now.id = started["id"]
        now.review = lambda step, reader=reviewer: reader.get({"id": now()["steps"][step]["review_id"]})
        now()
        return now

    return start
