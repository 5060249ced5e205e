"""The demo's data."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from django.conf import settings

from accounts.models import Agent
from audit.actors import COMMAND_LINE
from config import configuration
from workflows.services import runs

BUDGETS = {"design": 1500, "engineering": 40_000, "marketing": 8000}
RUNS = [
    ("moderate_post", {"author": "noor", "text": "The new lamp looks great in our hallway."}),
    ("moderate_post", {"author": "kit", "text": "Guaranteed crypto profits, click here!"}),
    ("purchase", {"item": "Drawing tablet", "amount": 380, "team": "design"}),
    ("purchase", {"item": "3 laptops", "amount": 5400, "team": "engineering"}),
    ("publish_document", {"title": "Our returns policy", "words": 6200}),
]


def load() -> None:
    _create_budgets(settings.SECONDKEY_HOME / "budgets.sqlite3")
    # Only the first time, so that a restart keeps what was changed in the admin.
    if Agent.objects.filter(name="support-bot").exists():
        return
    configuration.apply(Path(__file__).with_name("secondkey.yaml"), actor=COMMAND_LINE)
    agent = Agent.objects.get(name="support-bot")
    for number, (workflow, input) in enumerate(RUNS):
        runs.start(workflow, actor=agent, input=input, on_behalf_of="sam", idempotency_key=f"sample {number}")


def _create_budgets(file: Path) -> None:
    os.environ["SECONDKEY_DEMO_BUDGETS"] = f"sqlite:///{file}"
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS budgets (team TEXT PRIMARY KEY, remaining INTEGER)")
        database.executemany("INSERT OR IGNORE INTO budgets VALUES (?, ?)", BUDGETS.items())
