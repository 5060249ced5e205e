"""Suggestions from half a synthetic history, scored on the rest: python -m benchmarks.suggestions"""

from datetime import UTC, datetime, time

from insights import boundaries, suggestions
from reviews.policy import document
from reviews.policy.budgets import MemoryLedger
from reviews.policy.rules import ProposedCall
from tests.support import histories

SEEDS = range(20)


def allowed_by(rule, decisions):
    """With the rule's budget, and without its sample."""
    policy, ledger = document.read({"rules": [rule]}), MemoryLedger()
    for decision in decisions:
        now = datetime.combine(decision.day, time.min, UTC)
        match = policy.match(
            ProposedCall("refund", decision.agent, decision.arguments, "", None, now), ledger
        )
        if match.charge:
            ledger.spend(match.charge, now)
            yield decision


def score(kind):
    suggested, later, allowed = 0, [], []
    for seed in SEEDS:
        history = histories.generate(kind, seed=seed)
        first, second = history[:1000], history[1000:]
        later += second
        if boundary := boundaries.find(first):
            suggested += 1
            made = suggestions.from_boundary(
                "refund", document.read({}).default, boundary, boundaries.Tally.of(first)
            )
            allowed += allowed_by(made.rule, second)
    everything, passed = boundaries.Tally.of(later), boundaries.Tally.of(allowed)
    print(
        f"{kind}: suggested in {suggested} of {len(SEEDS)}; "
        f"saved {passed.total:,} of {everything.total:,} reviews; "
        f"missed {passed.objections:,} of {everything.objections:,} rejections"
    )


if __name__ == "__main__":
    for name in histories.PLANTED | histories.UNCLEAN:
        score(name)
