"""The agents and the tool of the demo's workflows. They stand in for models, and touch nothing real."""

from typing import Any

RISKY_WORDS = {"guaranteed": 0.3, "crypto": 0.3, "click here": 0.3, "idiot": 0.6, "password": 0.4}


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
