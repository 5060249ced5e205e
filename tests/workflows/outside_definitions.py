"""Two definitions written elsewhere, run unchanged. Name this file to pytest, with TEST_DEFINITIONS set."""

import os
import sqlite3
from decimal import Decimal
from pathlib import Path

import pytest

from tests.support import cast

FOLDER = Path(os.environ["TEST_DEFINITIONS"]).resolve()
AGENTS = ["content_analyzer", "content_publisher", "request_validator", "purchase_processor"]
ENDINGS = {"approve": "completed", "reject": "rejected", "lapse": "expired"}


@pytest.fixture
def walk(apply, agent, endpoint, background, clock, tmp_path):
    budgets = """
        CREATE TABLE budgets (category, available_budget);
        INSERT INTO budgets VALUES ('it', 50000), ('art', 100)
    """
    sqlite3.connect(tmp_path / "budgets.db").executescript(budgets).connection.close()
    person = cast.person("mo", "moderator", "manager")
    apply(
        {
            "agents": [{"name": name, "runs": endpoint.runs(name)} for name in AGENTS],
            "databases": {"default": "sqlite:///budgets.db"},
            "workflows": [{"file": str(file)} for file in FOLDER.glob("*.json")],
        }
    )

    def walk(workflow, input, *decisions):
        run = agent.start(workflow, input)
        background()
        for decision in decisions:
            assert agent.run(run)["state"] == "waiting"
            assert endpoint.calls("purchase_processor") == endpoint.calls("content_publisher") == []
            if decision == "lapse":
                clock.advance(days=2)
            else:
                person.decide(*person.pending(), decision, reason="Because.").expect(200)
            background()
        return agent.run(run)["state"]

    return walk


@pytest.mark.parametrize(
    ("amount", "category", "decisions", "state"),
    [
        *((15_000, "it", [decision], state) for decision, state in ENDINGS.items()),
        (15_000, "it", ["request_info", "approve"], "completed"),
        (10_000, "it", [], "completed"),
        (500, "art", ["approve"], "completed"),
        (500, "unknown", [], "failed"),
        (15_000, "unknown", [], "failed"),
        ("15000", "it", [], "failed"),
    ],
)
def test_purchase_approval(walk, endpoint, amount, category, decisions, state):
    assert (
        walk("purchase_approval", {"request_id": "R", "amount": amount, "category": category}, *decisions)
        == state
    )
    assert endpoint.bodies("purchase_processor") == ([{"request_id": "R"}] if state == "completed" else [])


@pytest.mark.parametrize(
    ("analysis", "decisions", "state"),
    [
        *(({"risk_score": Decimal("0.71")}, [decision], state) for decision, state in ENDINGS.items()),
        ({"risk_score": Decimal("0.7")}, [], "completed"),
        ({}, [], "failed"),
    ],
)
def test_content_moderation(walk, endpoint, analysis, decisions, state):
    endpoint.answers["content_analyzer"] = analysis

    assert walk("content_moderation_workflow", {"content": "Hi"}, *decisions) == state
    assert endpoint.bodies("content_publisher") == ([{"content": "Hi"}] if state == "completed" else [])
