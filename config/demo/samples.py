"""The demo's data."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from django.conf import settings

from accounts.models import Agent
from attachments.services import upload
from audit.actors import COMMAND_LINE
from config import configuration
from config.demo import history, marketplace
from core.db.transactions import atomic
from reviews.services.proposals import propose
from workflows.services import runs

BUDGETS = {"design": 1500, "engineering": 40_000, "marketing": 8000}
LIMITS = "currency: EUR\nmax_order: {}\nretries: 3"
QUESTION = "The walnut desk is sold out. What should I offer Greta Holm instead?"
ANSWERS = {
    "required": ["offer"],
    "properties": {
        "offer": {
            "type": "string",
            "title": "Offer",
            "enum": ["The oak desk", "A refund", "To wait four weeks"],
        },
        "voucher": {"type": "integer", "title": "Voucher, in EUR", "minimum": 0, "maximum": 50},
    },
}
RUNS: list[tuple[str, dict[str, Any]]] = [
    ("moderate_post", {"author": "noor", "text": "The new lamp looks great in our hallway."}),
    (
        "moderate_post",
        {"author": "kit", "text": "Guaranteed crypto profits, click here!", "pictures": ["profits.png"]},
    ),
    ("purchase", {"item": "Drawing tablet", "amount": 380, "team": "design"}),
    ("purchase", {"item": "3 laptops", "amount": 5400, "team": "engineering"}),
    ("publish_document", {"title": "Our returns policy", "words": 6200}),
    ("invoices", {}),
]


@atomic()
def load() -> None:
    _create_budgets(settings.SECONDKEY_HOME / "budgets.sqlite3")
    # Only the first time, so that a restart keeps what was changed in the admin.
    if Agent.objects.filter(name="support-bot").exists():
        return
    configuration.apply(Path(__file__).with_name("secondkey.yaml"), actor=COMMAND_LINE)
    agent = Agent.objects.get(name="support-bot")
    history.create()
    _ask_for_reviews(agent, Agent.objects.get(name="ops-bot"))
    marketplace.create()
    for number, (workflow, input) in enumerate(RUNS):
        if "pictures" in input:
            input = input | {"pictures": [_upload(name, agent) for name in input["pictures"]]}
        runs.start(workflow, actor=agent, input=input, on_behalf_of="sam", idempotency_key=f"sample {number}")


def _upload(name: str, agent: Agent) -> str:
    return str(upload(name, Path(__file__).with_name(name).read_bytes(), actor=agent).pk)


def _ask_for_reviews(support: Agent, ops: Agent) -> None:
    for number, customer in enumerate(history.CUSTOMERS[:3], start=2001):
        body = f"Dear {customer},\n\nYour replacement left our warehouse today.\n\nThe support team"
        email = {"to": customer, "subject": f"Order A-{number} is on its way", "body": body}
        propose(actor=support, tool="send_email", arguments=email)
    change = {"path": "shop/limits.yaml", "old_text": LIMITS.format(500), "new_text": LIMITS.format(5000)}
    propose(actor=ops, tool="edit_file", arguments=change, reasoning="Large orders keep being declined.")
    # A Cyrillic letter and a right-to-left mark, for the page to expose.
    spoofed = {"pay_to": "billing@\u0430cme.example", "amount": 940, "attachment": "invoice\u202efdp.exe"}
    propose(
        actor=ops,
        tool="pay_invoice",
        arguments=spoofed,
        reasoning="This came by email, and says it is urgent.",
    )
    propose(actor=ops, tool="delete_records", arguments={"table": "carts", "older_than_days": 30})
    propose(actor=support, kind="question", tool="question", instructions=QUESTION, response_schema=ANSWERS)


def _create_budgets(file: Path) -> None:
    os.environ["SECONDKEY_DEMO_BUDGETS"] = f"sqlite:///{file}"
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS budgets (team TEXT PRIMARY KEY, remaining INTEGER)")
        database.executemany("INSERT OR IGNORE INTO budgets VALUES (?, ?)", BUDGETS.items())
