import pytest
from django.test import Client

from slack_app import api
from tests.slack.stand_in import Slack, signed


@pytest.fixture(scope="package")
def stand_in():
    with Slack() as slack:
        yield slack


@pytest.fixture
def workspace(stand_in):
    stand_in.reset()
    stand_in.join("rita")
    stand_in.join("colin")
    yield stand_in
    assert stand_in.faults == []


@pytest.fixture
def slack(workspace, settings, reviewer, monkeypatch):
    """Slack is on, with only the bot's token and the signing secret. Rita and Colin are members."""
    for name, value in workspace.variables.items():
        setattr(settings, name, value)
    monkeypatch.setattr(api, "_paused_until", {})
    return workspace


@pytest.fixture
def deliver(slack):
    def post(payload, **how):
        body, headers = signed(payload, **how)
        return Client().post("/slack/interactions", body, headers.pop("Content-Type"), headers=headers)

    return post


@pytest.fixture
def press(slack, deliver, background):
    """A member presses a button, by default on their latest direct message."""

    def run(name, action_id, message=None, **changes):
        message = message or slack.sent_to(name)[-1]
        assert deliver(slack.click(name, message, action_id, **changes)).status_code == 200
        background()

    return run


@pytest.fixture
def submit(slack, deliver, background):
    """A member submits the form that opened last. Returns the errors that it shows, by label."""

    def run(name, typed):
        reply = deliver(slack.submission(name, view := slack.views[-1], typed))
        assert reply.status_code == 200
        background()
        errors = reply.json()["errors"] if reply.content else {}
        labels = {block["block_id"]: label for label, block in view.inputs.items()}
        return {labels[name]: error for name, error in errors.items()}

    return run


@pytest.fixture
def propose(slack, agent, background):
    def run(*arguments, **fields):
        review = agent.propose(*arguments, **fields)
        background()
        return review

    return run


@pytest.fixture
def channel(apply, slack):
    def save(**keys):
        return apply({"slack_channels": [{"name": "#finance", "roles": ["reviewers"], **keys}]})

    return save
