"""A month of made-up decisions, so that the dashboard, replays and suggestions have something to show."""

import random
from collections.abc import Iterator
from datetime import timedelta
from decimal import Decimal
from typing import Any

from django.utils import timezone

from accounts.models import Agent, Role
from audit.models import Event
from reviews.models import Execution, Review, Seat, State
from reviews.policy import precedent, versions
from reviews.policy.budgets import MemoryLedger
from reviews.policy.rules import Effect, ProposedCall
from reviews.summaries import summary_of_call
from tools.models import Tool

CUSTOMERS = ["Ines Duarte", "Omar Haddad", "Li Wen", "Greta Holm", "Pavel Novak", "Amara Obi", "Jon Aasen"]
SIZE = 900


def create() -> None:
    rng, policy, tools = random.Random(1), versions.current(), Tool.objects.in_bulk(field_name="name")
    agents, roles = Agent.objects.in_bulk(field_name="name"), Role.objects.in_bulk(field_name="name")
    reviews, seats, events = [], [], []
    for number, (name, tool, arguments, risk) in enumerate(_calls(rng)):
        when = timezone.now() - timedelta(days=30 * (1 - number / SIZE) ** 1.3, hours=3)
        facts = {"order": _order(arguments["amount"], number)} if tool == "refund" else None
        call = ProposedCall(tool, name, arguments, "", None, when, facts or {})
        rule = policy.match(call, MemoryLedger()).rule
        review = Review(agent=agents[name], agent_name=name, tool=tool, arguments=arguments, rule=rule.name)
        review.created_at = review.updated_at = review.decided_at = review.expires_at = when
        if facts:
            review.facts, review.facts_fetched_at = facts, when
            review.fact_sources = {"order": "the sample history"}
        review.summary = summary_of_call(review, tools.get(tool))
        review.identity = precedent.identity_of(review, tools.get(tool))
        review.state, review.execution = State.APPROVED, Execution.SUCCEEDED
        review.decided_by, review.decided_by_kind = rule.name, "rule"
        if rule.effect == Effect.REVIEW:
            _decide(review, risk, rng)
            seats += [
                Seat(review=review, role=roles[role], count=n) for role, n in rule.route.approvers.items()
            ]
        review.update_payload_hash()
        reviews.append(review)
        about = {"subject_type": "review", "subject_id": str(review.pk), "data": {"sample": True}}
        events.append(
            Event(type="review.created", created_at=when, actor_kind="agent", actor_name=name, **about)
        )
        decider = {"actor_kind": review.decided_by_kind, "actor_name": review.decided_by}
        events.append(Event(type=f"review.{review.state}", created_at=review.decided_at, **decider, **about))
    for model, rows in [(Review, reviews), (Seat, seats), (Event, events)]:
        model.objects.bulk_create(rows)  # type: ignore[attr-defined]


def _calls(rng: random.Random) -> Iterator[tuple[str, str, dict[str, Any], float]]:
    """An agent, a tool, its arguments, and the chance that a person objects."""
    for number in range(SIZE):
        customer, draw = rng.choice(CUSTOMERS), rng.random()
        if draw < 0.7:
            amount = Decimal(f"{min(rng.lognormvariate(3.9, 1.1), 2000):.2f}")
            refund = {"order_id": f"H-{number}", "customer": customer, "amount": amount, "currency": "EUR"}
            yield "support-bot", "refund", refund, 0.004 if amount <= 100 else 0.5
        elif draw < 0.9:
            yield "support-bot", "send_email", {"to": customer, "subject": f"About order H-{number}"}, 0
        else:
            yield (
                "ops-bot",
                "delete_records",
                {"table": "sessions", "older_than_days": rng.randint(1, 90)},
                0.3,
            )


def _order(amount: Decimal, number: int) -> dict[str, Any]:
    return {"paid": amount * (1 + number % 3), "refunded": 0, "currency": "EUR", "status": "delivered"}


def _decide(review: Review, risk: float, rng: random.Random) -> None:
    review.decided_by, review.decided_by_kind, review.decision = "demo", "person", "approve"
    review.decided_at = review.created_at + timedelta(minutes=min(rng.lognormvariate(2, 1.2), 170))
    if rng.random() < 0.03:
        review.state, review.execution = State.EXPIRED, Execution.VOID
        review.decided_by, review.decided_by_kind, review.decision = "secondkey", "system", ""
    elif rng.random() >= risk:
        return
    elif "amount" in review.arguments and rng.random() < 0.4:
        review.original_arguments, review.version, review.was_edited = review.arguments, 2, True
        review.arguments = review.arguments | {"amount": round(review.arguments["amount"] / 2, 2)}
    else:
        review.state, review.execution = State.REJECTED, Execution.VOID
        review.decision, review.reason = "reject", "Not covered by our policy."
