"""The demo's workflows, down each of their paths."""

import pytest

from accounts import keys
from accounts.models import Agent, User
from audit.actors import SYSTEM
from config.demo import samples
from tests.support.api import Caller


@pytest.fixture
def walk(db, background, monkeypatch):
    monkeypatch.setenv("SECONDKEY_DEMO_BUDGETS", "")
    monkeypatch.setattr(samples, "RUNS", [])
    monkeypatch.setattr(samples.history, "SIZE", 0)
    monkeypatch.setattr(samples, "_ask_for_reviews", lambda *agents: None)
    monkeypatch.setattr(samples.marketplace, "create", lambda: None)
    samples.load()
    agent = Caller(keys.issue(Agent.objects.get(name="support-bot"), actor=SYSTEM))
    demo = Caller(keys.issue(User.objects.get(username="demo"), actor=SYSTEM))

    def walk(workflow, input, decisions):
        run, asked = agent.start(workflow, input), []
        background()
        for decision in decisions:
            [review] = demo.read(f"reviews?state=pending&run_id={run['id']}")["results"]
            asked.append(review["node_id"])
            demo.decide(review, decision, reason="Make it shorter.").expect(200)
            background()
        return agent.run(run)["state"], asked

    return walk


@pytest.mark.parametrize(
    ("workflow", "input", "decisions", "state", "asked"),
    [
        ("moderate_post", {"author": "a", "text": "Nice lamp"}, [], "completed", []),
        ("moderate_post", {"author": "a", "text": "You idiot"}, ["approve"], "completed", ["moderate"]),
        ("moderate_post", {"author": "a", "text": "You idiot"}, ["reject"], "rejected", ["moderate"]),
        ("purchase", {"item": "i", "amount": 1500, "team": "design"}, [], "completed", []),
        ("purchase", {"item": "i", "amount": 1501, "team": "design"}, ["approve"], "completed", ["manager"]),
        ("purchase", {"item": "i", "amount": 5, "team": "nobody"}, [], "failed", []),
        ("publish_document", {"title": "t", "words": 5000}, ["approve"], "completed", ["editor"]),
        (
            "publish_document",
            {"title": "t", "words": 5001},
            ["approve"] * 2,
            "completed",
            ["editor", "manager"],
        ),
        (
            "publish_document",
            {"title": "t", "words": 6000},
            ["request_changes", "approve"],
            "completed",
            ["editor"] * 2,
        ),
    ],
)
def test_example(walk, workflow, input, decisions, state, asked):
    assert walk(workflow, input, decisions) == (state, asked)


def test_the_invoice_job(walk, mailoutbox, background):
    assert walk("invoices", {}, []) == ("waiting", [])
    demo = Caller(keys.issue(User.objects.get(username="demo"), actor=SYSTEM))
    for review, decision in zip(demo.pending(), ["approve", "reject", "approve"], strict=True):
        demo.decide(review, decision).expect(200)

    [run] = demo.read("runs?workflow=invoices")["results"]
    demo.on_run(run, "signals/confirmed").expect(200)
    background()

    assert demo.run(run)["state"] == "completed"
    assert "Invoices: 6 paid, 1 not" in [mail.subject for mail in mailoutbox]
