"""Synthetic decisions, for the tests and the benchmark of suggestions."""

import random
from datetime import date, timedelta
from decimal import Decimal

from insights.boundaries import Decision

CAUSES = ["damaged", "late", "duplicate", "goodwill", "other"]

# The chance that people object to a call.
PLANTED = {
    "amount": lambda call, noise: noise if call["amount"] <= 150 else 0.45,
    "cause": lambda call, noise: noise if call["cause"] in CAUSES[:3] else 0.45,
}
UNCLEAN = {
    "uniform": lambda call, noise: 0.25,
    "rare": lambda call, noise: 0.03,
    "slope": lambda call, noise: min(0.1 + float(call["amount"]) / 1500, 0.9),
}


def generate(kind, *, seed, size=2000, noise=0.01):
    chance, rng, decisions = (PLANTED | UNCLEAN)[kind], random.Random(seed), []
    for number in range(size):
        call = {
            "order_id": number,
            "amount": Decimal(f"{rng.lognormvariate(4.5, 1):.2f}"),
            "cause": rng.choice(CAUSES),
            "items": rng.randint(1, 9),
            "currency": "EUR",
        }
        day = date(2026, 1, 1) + timedelta(days=number // 50)
        decisions.append(Decision(call, rng.random() < chance(call, noise), "support-bot", day))
    return decisions
