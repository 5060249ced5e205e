"""Budgets: how much each allow rule has let through in a sliding window."""

from collections import deque
from datetime import datetime
from decimal import ROUND_UP, Context, Decimal
from typing import NamedTuple

from core.db import locks
from reviews.models import Spend
from reviews.policy.rules import Charge

# The precision is high enough that no sum is rounded. An amount smaller than STEP is rounded up to it.
EXACT = Context(prec=60, rounding=ROUND_UP)
STEP = Decimal("1e-12")
# Format 1 did not record which allow rule matched an edit, or a step that has a gate of its own.
UNRECORDED_RULE = "(unrecorded)"


def _fits(spent: Decimal, charge: Charge) -> bool:
    return charge.amount <= charge.limit and EXACT.add(spent, _amount(charge)) <= charge.limit


def _amount(charge: Charge) -> Decimal:
    return EXACT.quantize(charge.amount, STEP)


def has_room(charge: Charge, now: datetime) -> bool:
    spent = spent_since(charge.account, now - charge.per)
    if charge.former_account != charge.account:
        spent = EXACT.add(spent, spent_since(charge.former_account, now - charge.per))
    return _fits(spent, charge)


def spent_since(account: str, since: datetime) -> Decimal:
    """Sum the window.

    Each row has a running total, so this takes two index lookups however many rows there are.
    """
    first = Spend.objects.filter(account=account, created_at__gt=since).order_by("created_at", "pk").first()
    last = first and _latest(account)
    return EXACT.subtract(last.after, first.before) if first and last else Decimal(0)


class StoredLedger:
    def fits(self, charge: Charge, now: datetime) -> bool:
        locks.advisory_lock(f"budget {charge.account}")
        return has_room(charge, now)

    def spend(self, charge: Charge, now: datetime) -> None:
        last = _latest(charge.account)
        before = last.after if last else Decimal(0)
        # Totals must grow in time order, also when a request waited for the lock or clocks differ.
        when = max(now, last.created_at) if last else now
        Spend.objects.create(
            account=charge.account, before=before, after=EXACT.add(before, _amount(charge)), created_at=when
        )


def _latest(account: str) -> Spend | None:
    return Spend.objects.filter(account=account).order_by("created_at", "pk").last()


class PastLedger(NamedTuple):
    """A ledger for judging a call again.

    It charges nothing, and a call that fitted a budget still fits it.
    """

    fitted_rule: str
    # Only a rule approved the call, so a budget that it was never charged to cannot allow it.
    needs_a_charge: bool

    def fits(self, charge: Charge, now: datetime) -> bool:
        has_fitted = self.fitted_rule in (charge.rule, UNRECORDED_RULE)
        return has_fitted or (not self.needs_a_charge and has_room(charge, now))


class MemoryLedger:
    """A ledger in memory, for tests and replays. Calls must come in time order."""

    def __init__(self) -> None:
        self._totals: dict[str, Decimal] = {}
        self._windows: dict[object, deque[tuple[datetime, Charge]]] = {}

    def fits(self, charge: Charge, now: datetime) -> bool:
        window = self._windows.get(charge.per, deque())
        while window and window[0][0] <= now - charge.per:
            _, old = window.popleft()
            if left := EXACT.subtract(self._totals.pop(old.account, Decimal(0)), _amount(old)):
                self._totals[old.account] = left
        return _fits(self._totals.get(charge.account, Decimal(0)), charge)

    def spend(self, charge: Charge, now: datetime) -> None:
        self._totals[charge.account] = EXACT.add(
            self._totals.get(charge.account, Decimal(0)), _amount(charge)
        )
        self._windows.setdefault(charge.per, deque()).append((now, charge))
