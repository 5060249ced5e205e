"""The dashboard's numbers."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from itertools import accumulate, chain
from typing import NamedTuple

from django.db.models import Count, Q
from django.utils import timezone

from insights import counting
from insights.models import DayCount
from reviews.models import Review, State

FATES = {
    "automatic": "allowed automatically",
    "approved": "approved",
    "edited": "approved with an edit",
    "sent_back": "changes requested",
    "rejected": "rejected",
    "denied": "denied automatically",
    "expired": "expired",
}
AGES = {
    "under 15 minutes": 0,
    "15 to 60 minutes": 0.25,
    "1 to 4 hours": 1,
    "4 to 24 hours": 4,
    "over a day": 24,
}
GROUPINGS = {"rule": "rule", "tool": "tool", "agent": "agent_name"}
MAX_ROWS = 12
ALWAYS_APPROVED_FROM = 30


class Timing(NamedTuple):
    median: timedelta
    p95: timedelta

    @classmethod
    def of(cls, counted: Iterable[tuple[int, int]]) -> "Timing | None":
        waits: dict[int, int] = defaultdict(int)
        for wait, count in counted:
            waits[wait] += count
        if not waits:
            return None
        seconds = sorted(waits)
        so_far = list(accumulate(waits[each] for each in seconds))
        return cls(
            *(timedelta(seconds=seconds[bisect_left(so_far, so_far[-1] * share)]) for share in (0.5, 0.95))
        )


class Breakdown(NamedTuple):
    name: str
    fates: Counter[str]
    timing: Timing | None

    @property
    def total(self) -> int:
        return self.fates.total()

    @property
    def shares(self) -> list[tuple[str, str, int, float]]:
        """Each fate with its label, its count and its percentage."""
        counts, total = self.fates, self.total or 1
        return [(fate, label, counts[fate], 100 * counts[fate] / total) for fate, label in FATES.items()]

    @property
    def is_always_approved(self) -> bool:
        return (
            self.fates["approved"] >= ALWAYS_APPROVED_FROM
            and not self.fates["edited"] + self.fates["sent_back"] + self.fates["rejected"]
        )


class Figures(NamedTuple):
    overall: Breakdown
    days: list[Breakdown]
    by: dict[str, list[Breakdown]]
    always_approved: list[Breakdown]
    queue: list[tuple[str, int]]
    counted_at: datetime | None  # None if they were counted just now.
    days_missing: int


def figures(days: int) -> Figures:
    """Compute the figures for the ended reviews that were proposed in the last `days` days, in UTC."""
    period = counting.last_days(days)
    counted, counted_at = _counts(period)
    fates: dict[tuple[str, str | date], Counter[str]] = defaultdict(Counter)
    waits: dict[tuple[str, str | date], list[Iterable[tuple[int, int]]]] = defaultdict(list)
    for day, groups in counted.items():
        for column, value, its_fates, its_waits, wait_counts in groups:
            keys: list[tuple[str, str | date]] = [(column, value)] if column else [("", ""), ("day", day)]
            for key in keys:
                fates[key].update(its_fates)
                waits[key].append(zip(its_waits, wait_counts, strict=True))

    def row(column: str, value: str | date) -> Breakdown:
        name = f"{value:%d %b}" if isinstance(value, date) else value or "(none)"
        return Breakdown(name, fates.get((column, value), Counter()), Timing.of(chain(*waits[column, value])))

    by = {
        title: sorted((row(*key) for key in fates if key[0] == column), key=lambda each: -each.total)
        for title, column in GROUPINGS.items()
    }
    return Figures(
        overall=row("", ""),
        days=[row("day", day) for day in period],
        by={title: rows[:MAX_ROWS] for title, rows in by.items()},
        always_approved=[
            each for each in by["rule"] if each.is_always_approved and not each.name.startswith("(")
        ],
        queue=_queue_by_age(timezone.now()),
        counted_at=counted_at,
        days_missing=days - len(counted),
    )


def _counts(period: list[date]) -> tuple[dict[date, list[counting.Group]], datetime | None]:
    if not counting.is_busy(period):
        return {day: counting.count(day) for day in period}, None
    stored = list(DayCount.objects.filter(day__in=period))
    oldest = min((each.counted_at for each in stored if not each.is_final), default=None)
    return {each.day: each.groups for each in stored}, oldest


def _queue_by_age(now: datetime) -> list[tuple[str, int]]:
    limits = [now - timedelta(hours=hours) for hours in AGES.values()][1:]
    older = {
        f"over_{index}": Count("pk", filter=Q(created_at__lte=limit)) for index, limit in enumerate(limits)
    }
    found = Review.objects.filter(state=State.PENDING).aggregate(all=Count("pk"), **older)
    at_least = [found["all"], *(found[name] for name in older), 0]
    return [(name, at_least[index] - at_least[index + 1]) for index, name in enumerate(AGES)]
