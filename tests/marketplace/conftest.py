import json

import pytest

from tests.marketplace.building import decide, on_listing, submit
from tests.support import commands
from tests.support.api import Caller


@pytest.fixture
def publish(submitter, moderator, endpoint):
    def run(manifest=None, **fields):
        manifest = json.loads(json.dumps(manifest).replace("ENDPOINT", endpoint.url))
        submission = submit(submitter, manifest, **fields)
        decide(moderator, submission).expect(200)
        return submission

    return run


@pytest.fixture
def install(publish, administrator, apply, endpoint, settings):
    """Publishes and installs. The tools refund and wipe and the agent worker exist here."""
    settings.SECONDKEY_OUTBOUND_ALLOW = ["127.0.0.1"]
    tools = [{"name": name, "runs": endpoint.runs(name)} for name in ("refund", "wipe")]
    apply(
        {
            "roles": ["friends"],
            "tools": tools,
            "agents": [{"name": "worker", "runs": endpoint.runs("worker")}],
        }
    )

    def run(manifest=None):
        publish(manifest)
        return on_listing(administrator, "install").expect(201)

    return run


@pytest.fixture
def outside_agent(install):
    name = install({"tools": ["send_email", "refund"], "hosts": ["hooks.example.com"]})["agent"]
    return Caller(commands.run("key", "--agent", name).strip())


@pytest.fixture
def start(agent, reviewer, background):
    """Starts a run, and returns a function that gives it once nothing is due."""

    def run(name="helper", input=None):
        started = agent.start(name, input)

        def now():
            background()
            return agent.run(started)

        now.review = lambda step: reviewer.get({"id": now()["steps"][step]["review_id"]})
        now()
        return now

    return run
