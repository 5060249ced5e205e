"""The dashboard's numbers."""

from collections import Counter, defaultdict
from datetime import date, datetime, timedelta
from math import ceil
from typing import NamedTuple

from django.db.models import Case, Count, Q, Value, When
from django.db.models.functions import TruncDate
from django.utils import timezone

from reviews.models import Review, State

FATES = ["automatic", "approved", "edited", "rejected", "expired"]
AGES = {
    "under 15 minutes": 0,
    "15 to 60 minutes": 0.25,
    "1 to 4 hours": 1,
    "4 to 24 hours": 4,
    "over a day": 24,
}
GROUPINGS = {"rule": "rule", "tool": "tool", "agent": "agent_name"}
MAX_TIMED = 50_000
MAX_ROWS = 12
ALWAYS_APPROVED_FROM = 30

FATE = Case(
    When(state=State.EXPIRED, then=Value("expired")),
    When(state__in=[State.PENDING, State.CANCELLED], then=Value("")),
    When(~Q(decided_by_kind="person"), then=Value("automatic")),
    When(state=State.REJECTED, then=Value("rejected")),
    When(was_edited=True, then=Value("edited")),
    default=Value("approved"),
)


class Timing(NamedTuple):
    median: timedelta
    p95: timedelta

    @classmethod
    def of(cls, waits: list[timedelta]) -> "Timing | None":
        ordered = sorted(waits)
        return cls(*(ordered[ceil(len(ordered) * share) - 1] for share in (0.5, 0.95))) if ordered else None


class Breakdown(NamedTuple):
    name: str
    fates: Counter[str]
    timing: Timing | None

    @property
    def total(self) -> int:
        return self.fates.total()

    @property
    def shares(self) -> list[tuple[str, int, float]]:
        return [(fate, self.fates[fate], 100 * self.fates[fate] / (self.total or 1)) for fate in FATES]

    @property
    def is_always_approved(self) -> bool:
        return (
            self.fates["approved"] >= ALWAYS_APPROVED_FROM
            and not self.fates["edited"] + self.fates["rejected"]
        )


class Figures(NamedTuple):
    overall: Breakdown
    days: list[Breakdown]
    by: dict[str, list[Breakdown]]
    always_approved: list[Breakdown]
    queue: list[tuple[str, int]]


def figures(days: int) -> Figures:
    """Compute the figures for the ended reviews that were proposed in the last `days` days, in UTC."""
    now = timezone.now()
    first = now.replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=days - 1)
    reviews = Review.objects.filter(created_at__gte=first).annotate(fate=FATE, day=TruncDate("created_at"))
    columns = ["day", *GROUPINGS.values()]
    fates: dict[tuple[str, str | date], Counter[str]] = defaultdict(Counter)
    for *keys, fate, count in reviews.exclude(fate="").values_list(*columns, "fate").annotate(Count("pk")):
        for key in [("", ""), *zip(columns, keys, strict=True)]:
            fates[key][fate] += count
    waits: dict[tuple[str, str | date], list[timedelta]] = defaultdict(list)
    by_people = reviews.filter(fate__in=["approved", "edited", "rejected"]).order_by("-created_at")
    for *keys, created, decided in by_people.values_list(*columns, "created_at", "decided_at")[:MAX_TIMED]:
        for key in [("", ""), *zip(columns, keys, strict=True)]:
            waits[key].append(decided - created)

    def row(column: str, value: str | date) -> Breakdown:
        name = f"{value:%d %b}" if isinstance(value, date) else value or "(a workflow's step)"
        return Breakdown(name, fates.get((column, value), Counter()), Timing.of(waits[column, value]))

    by = {
        title: sorted((row(*key) for key in fates if key[0] == column), key=lambda each: -each.total)
        for title, column in GROUPINGS.items()
    }
    return Figures(
        overall=row("", ""),
        days=[row("day", first.date() + timedelta(days=offset)) for offset in range(days)],
        by={title: rows[:MAX_ROWS] for title, rows in by.items()},
        always_approved=[
            each for each in by["rule"] if each.is_always_approved and not each.name.startswith("(")
        ],
        queue=_queue_by_age(now),
    )


def _queue_by_age(now: datetime) -> list[tuple[str, int]]:
    opened = Review.objects.filter(state=State.PENDING).values_list("created_at", flat=True)
    hours = [max((now - moment) / timedelta(hours=1), 0) for moment in opened]
    counts = Counter(next(name for name in reversed(AGES) if age >= AGES[name]) for age in hours)
    return [(name, counts[name]) for name in AGES]
