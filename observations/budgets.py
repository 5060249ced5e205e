"""What observed calls would have spent. They have accounts of their own, which no proposal reads."""

from datetime import datetime
from decimal import Decimal

from core import exactjson
from reviews.policy import budgets
from reviews.policy.budgets import EXACT, StoredLedger
from reviews.policy.rules import Charge


class ObservedLedger:
    """For one batch. A charge must fit beside real spending, observed spending and the batch so far."""

    def __init__(self) -> None:
        self._totals: dict[str, Decimal] = {}

    def fits(self, charge: Charge, now: datetime) -> bool:
        if charge.account not in self._totals:
            accounts = {charge.account, charge.former_account, _observed(charge).account}
            self._totals[charge.account] = Decimal(0)
            for account in accounts:
                self._add(charge.account, budgets.spent_since(account, now - charge.per))
        return EXACT.add(self._totals[charge.account], charge.amount) <= charge.limit

    def note(self, charge: Charge) -> None:
        self._add(charge.account, charge.amount)

    def _add(self, account: str, amount: Decimal) -> None:
        self._totals[account] = EXACT.add(self._totals[account], amount)


def store(charge: Charge, now: datetime) -> None:
    """The caller holds a lock, since each row continues a running total."""
    StoredLedger().spend(_observed(charge), now)


def _observed(charge: Charge) -> Charge:
    return charge._replace(account=exactjson.digest(["observed", charge.account]))
