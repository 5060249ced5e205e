"""The demo's agents, tools and facts. They stand in for models and for a shop, and touch nothing real."""

import re
from decimal import Decimal
from typing import Any

RISKY_WORDS = {"guaranteed": 0.3, "crypto": 0.3, "click here": 0.3, "idiot": 0.6, "password": 0.4}

# By the end of the order's number, since the sample agent uses new numbers at each start.
ORDERS = {
    "42": ("2 lamps at 60.00", "120.00", "delivered"),
    "77": ("1 desk at 420.00, express delivery at 34.50 (charged twice)", "489.00", "delivered"),
    "03": ("1 sofa at 899.00", "899.00", "delivered"),
}
ANY_OTHER_ORDER = ("1 wardrobe at 2000.00", "2000.00", "delivered")

INVOICES = [
    "Holm Timber AB. Invoice 4471. 40 oak boards. Total due: EUR 3,480.00",
    "Café Zürich. Invoice 2209. Coffee for March. Total due: EUR 86.40",
    "Okafor & Sons. Invoice 118. Van repair. Total due: EUR 1,215.50",
    "Nordlicht Energie. Invoice 90312. Electricity. Total due: EUR 642.19",
    "Papyrus Office. Invoice 775. Paper and toner. Total due: EUR 129.99",
    "Brightside Media. Invoice 31. Spring campaign. Total due: EUR 7,900.00",
    "Lindqvist Freight. Invoice 5560. 12 deliveries. Total due: EUR 954.00",
]


def order(arguments: dict[str, Any]) -> dict[str, Any]:
    items, paid, status = ORDERS.get(arguments["order_id"][-2:], ANY_OTHER_ORDER)
    return {"items": items, "paid": Decimal(paid), "refunded": 0, "currency": "EUR", "status": status}


def score_risk(input: dict[str, Any]) -> dict[str, Any]:
    flagged = [word for word in RISKY_WORDS if word in input["text"].lower()]
    risk = round(min(sum(RISKY_WORDS[word] for word in flagged), 1), 2)
    # It cannot judge pictures, so it leaves all of them for the moderator.
    return {"risk": risk, "flagged": flagged, "pictures": input.get("pictures", [])}


def write(input: dict[str, Any]) -> dict[str, Any]:
    words, abstract = input["words"], f"What customers and staff need to know about: {input['title']}."
    if feedback := input.get("feedback"):
        abstract += f" (Revised after the editor said: {feedback})"
        words = words // 2 if "short" in feedback.lower() else words
    return {"title": input["title"], "abstract": abstract, "words": words}


def publish(input: dict[str, Any]) -> dict[str, Any]:
    return {"published": input["title"]}


def place_order(input: dict[str, Any], idempotency_key: str) -> dict[str, Any]:
    return {"order": f"PO-{idempotency_key[:6].upper()}", **input}


def open_invoices(input: dict[str, Any]) -> dict[str, Any]:
    return {"invoices": [{"text": text} for text in INVOICES]}


def read_invoice(input: dict[str, Any]) -> dict[str, Any]:
    found = re.fullmatch(r"(.+)\. Invoice (\d+)\..* EUR ([\d,.]+)", input["text"])
    if not found:
        raise ValueError("This does not look like an invoice.")
    return {"supplier": found[1], "invoice": found[2], "amount": Decimal(found[3].replace(",", ""))}


def transfer(input: dict[str, Any], idempotency_key: str) -> dict[str, Any]:
    return {"transfer": f"T-{idempotency_key[:6].upper()}"}
