"""What allow rules have let through, over a sliding window."""

from collections import deque
from datetime import datetime
from decimal import ROUND_UP, Context, Decimal

from core.db import locks
from reviews.models import Spend
from reviews.policy.rules import Charge

# Wide enough that no sum is rounded. An amount finer than the step counts as a whole step.
EXACT = Context(prec=60, rounding=ROUND_UP)
STEP = Decimal("1e-12")


def _fits(spent: Decimal, charge: Charge) -> bool:
    return charge.amount <= charge.limit and EXACT.add(spent, _amount(charge)) <= charge.limit


def _amount(charge: Charge) -> Decimal:
    return EXACT.quantize(charge.amount, STEP)


class StoredLedger:
    """Rows hold running totals, so a window's sum takes two index look-ups however busy it was."""

    def fits(self, charge: Charge, now: datetime) -> bool:
        locks.hold(f"budget {charge.account}")
        inside = Spend.objects.filter(account=charge.account, created_at__gt=now - charge.per)
        first = inside.order_by("created_at", "pk").first()
        last = first and _latest(charge)
        return _fits(EXACT.subtract(last.after, first.before) if first and last else Decimal(0), charge)

    def spend(self, charge: Charge, now: datetime) -> None:
        last = _latest(charge)
        before = last.after if last else Decimal(0)
        # Totals must grow in time order, also when a request waited for the lock or clocks differ.
        when = max(now, last.created_at) if last else now
        Spend.objects.create(
            account=charge.account, before=before, after=EXACT.add(before, _amount(charge)), created_at=when
        )


def _latest(charge: Charge) -> Spend | None:
    return Spend.objects.filter(account=charge.account).order_by("created_at", "pk").last()


class MemoryLedger:
    """For tests and replays, whose calls come in time order. It forgets what has left its window."""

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
