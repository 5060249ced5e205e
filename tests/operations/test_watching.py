import json
import logging
import random

import pytest
from django.core.management import CommandError
from django.test import Client
from prometheus_client.parser import text_string_to_metric_families

from operations.logs import JSONFormatter, TextFormatter
from tests.policy.building import ask
from tests.support import commands
from tests.workflows.building import gate

SECRET = "4111-1111-1111-1111"


def test_readiness_follows_the_sweep_and_probes_may_ask_by_address(background, clock):
    def probe(path):
        return Client().get(path, headers={"Host": "10.0.0.7:8000"})

    clock.advance(minutes=1)
    assert (probe("/healthz").status_code, probe("/readyz").status_code) == (200, 503)
    background()
    assert probe("/readyz").json()["last_sweep_seconds_ago"] < 60
    clock.advance(minutes=2)

    assert (probe("/readyz").json()["code"], probe("/readyz").json()["last_sweep_seconds_ago"] >= 120) == (
        "no_sweep",
        True,
    )
    assert probe("/api/v1/reviews").json()["code"] == "unknown_host"


def test_metrics_need_their_token_and_show_the_backlog(play, agent, settings):
    assert Client().get("/metrics", headers={"Authorization": "Bearer "}).status_code == 403
    settings.SECONDKEY_METRICS_TOKEN = "hush"
    play(gate("yes"))
    agent.propose(arguments={"card": SECRET})

    text = Client().get("/metrics", headers={"Authorization": "Bearer hush"}).text

    samples = {
        (each.name, *each.labels.values()): each.value
        for family in text_string_to_metric_families(text)
        for each in family.samples
    }
    assert (samples["secondkey_reviews_pending",], samples["secondkey_runs_open", "waiting"]) == (2, 1)
    assert samples["secondkey_request_seconds_count", "POST", "review-list", "201"] >= 1
    assert Client().get("/metrics", headers={"Authorization": "Bearer wröng"}).status_code == 403


@pytest.mark.parametrize("formatter", [JSONFormatter(), TextFormatter()], ids=["json", "text"])
def test_logs_have_the_requests_id_and_no_payload_or_token(agent, caplog, monkeypatch, formatter):
    def crash(**proposal):
        raise ValueError(proposal)

    caplog.set_level(logging.INFO, "operations.middleware")
    caplog.handler.setFormatter(formatter)
    monkeypatch.setattr("reviews.services.proposals.propose", crash)
    headers = {"Authorization": f"Bearer {agent.key}", "X-Request-ID": "from-the-proxy"}
    browser, body = Client(raise_request_exception=False), {"tool": "pay", "arguments": {"card": SECRET}}

    reply = browser.post("/api/v1/reviews", body, "application/json", headers=headers)
    other = browser.get(f"/account/invitation/MQ/{SECRET}/", headers={"X-Request-ID": "bad id"})

    assert (reply.status_code, reply["X-Request-ID"], len(other["X-Request-ID"])) == (
        500,
        "from-the-proxy",
        16,
    )
    assert [word in caplog.text for word in ("ValueError", "from-the-proxy", SECRET, agent.key)] == [
        True,
        True,
        False,
        False,
    ]
    if isinstance(formatter, JSONFormatter):
        error, access, _ = map(json.loads, caplog.text.splitlines())
        assert (error["request_id"], access["status"], access["caller"]) == (
            "from-the-proxy",
            500,
            "agent support-bot",
        )


def test_request_ids_differ_even_if_a_users_code_seeds_the_random_numbers(db):
    ids, state = set(), random.getstate()
    for _ in range(3):
        random.seed(1)
        ids.add(Client().get("/api/v1/reviews")["X-Request-ID"])
    random.setstate(state)

    assert len(ids) == 3


def test_the_doctor_passes_a_sound_installation_and_names_what_is_wrong(
    rules, reviewer, smtp, background, monkeypatch
):
    monkeypatch.setattr("operations.health._last_pulse", 0)
    background()
    assert "FAILED" not in commands.run("doctor", "--mail-to", "ops@example.com")
    assert len(smtp.to("ops")) == 1

    rules(ask(approvers={"finance": 2}))
    smtp.stop()

    with pytest.raises(CommandError, match="wrong with: mail, roles"):
        commands.run("doctor")
