"""Counting each day's reviews. With a long history a worker does it, and the dashboard adds up its counts."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from django.db.models import Case, Count, Q, QuerySet, Value, When
from django.utils import timezone

from core import jobs, sweep
from insights.models import DayCount
from reviews.models import Execution, Kind, Review, State
from reviews.models.traits import BY_KIND

LONGEST_PERIOD = 90
MAX_COUNTED_ON_THE_PAGE = 10_000
RECOUNT_AFTER = timedelta(minutes=5)
MAX_GROUPS = 100  # Of each column in a day. An agent can invent any number of tools.
COLUMNS = ["rule", "tool", "agent_name"]
BY_PEOPLE = ["approved", "edited", "sent_back", "rejected"]

FATE = Case(
    When(state=State.EXPIRED, then=Value("expired")),
    When(state__in=[State.PENDING, State.CANCELLED], then=Value("")),
    When(~Q(decided_by_kind="person"), state=State.REJECTED, then=Value("denied")),
    When(~Q(decided_by_kind="person"), then=Value("automatic")),
    When(state=State.REJECTED, decision="request_changes", then=Value("sent_back")),
    When(state=State.REJECTED, then=Value("rejected")),
    When(was_edited=True, then=Value("edited")),
    default=Value("approved"),
)


class Group(NamedTuple):
    """The reviews of a day that have this value in this column. With no column, all of them."""

    column: str
    value: str
    fates: dict[str, int]
    waits: list[int]  # Seconds until a person decided, to two digits.
    wait_counts: list[int]  # How often each of those occurred.


def last_days(count: int) -> list[date]:
    today = timezone.now().astimezone(UTC).date()
    return [today - timedelta(days=ago) for ago in reversed(range(count))]


def is_busy(days: list[date]) -> bool:
    return _proposed(days[0], days[-1])[MAX_COUNTED_ON_THE_PAGE:].exists()


def count(day: date) -> list[Group]:
    reviews = _proposed(day, day).annotate(fate=FATE)
    fates: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    ended = reviews.exclude(fate="").values_list("kind", *COLUMNS, "fate")
    for *values, fate, total in ended.annotate(Count("pk")):
        for key in _keys(values):
            fates[key][fate] += total
    waits: dict[tuple[str, str], Counter[int]] = defaultdict(Counter)
    decided = reviews.filter(fate__in=BY_PEOPLE).values_list("kind", *COLUMNS, "created_at", "decided_at")
    for *values, created_at, decided_at in decided.iterator() if fates else ():
        seconds = int(float(f"{max((decided_at - created_at).total_seconds(), 0):.2g}"))
        for key in _keys(values):
            waits[key][seconds] += 1
    busiest = sorted(fates, key=lambda key: -fates[key].total())
    kept = (key for column in ["", *COLUMNS] for key in [k for k in busiest if k[0] == column][:MAX_GROUPS])
    return [Group(*key, fates[key], list(waits[key]), list(waits[key].values())) for key in kept]


def _keys(values: list[str]) -> Iterator[tuple[str, str]]:
    kind, *names = values
    yield "", ""
    yield from ((column, _name(kind, name)) for column, name in zip(COLUMNS, names, strict=True))


@lru_cache(maxsize=1024)
def _name(kind: str, name: str) -> str:
    """A review that has no rule, tool or agent is counted under what it is, in brackets."""
    if source := BY_KIND[kind].source:
        return f"({source.lower()})"
    return name or f"({Kind(kind).label.lower()})"


def _proposed(first: date, last: date) -> QuerySet[Review]:
    start, end = (datetime(day.year, day.month, day.day, tzinfo=UTC) for day in (first, last))
    return Review.objects.filter(created_at__gte=start, created_at__lt=end + timedelta(days=1))


def _count_next_day() -> bool:
    days, now = last_days(LONGEST_PERIOD), timezone.now()
    fresh = DayCount.objects.filter(
        Q(is_final=True) | Q(counted_at__gt=now - RECOUNT_AFTER), day__gte=days[0]
    )
    day = max(set(days) - set(fresh.values_list("day", flat=True)), default=None)
    if day is None or not is_busy(days):
        return False
    # An approval can be cancelled until it is claimed. Yesterday may still have a proposal in flight.
    still_open = _proposed(day, day).filter(execution=Execution.UNCLAIMED, due_at__isnull=False)
    is_final = day < days[-2] and not still_open.exists()
    counted = DayCount(day=day, groups=list(map(list, count(day))), counted_at=now, is_final=is_final)
    changing = ["groups", "counted_at", "is_final"]
    DayCount.objects.bulk_create(
        [counted], update_conflicts=True, unique_fields=["day"], update_fields=changing
    )
    DayCount.objects.filter(day__lt=days[0]).delete()
    return True


job = jobs.Job("secondkey.counting", _count_next_day, threads=1)
_hinted_in_minute = 0


@sweep.register
def _hint_once_a_minute() -> None:
    global _hinted_in_minute
    if (minute := int(time.time() // 60)) != _hinted_in_minute:
        _hinted_in_minute = minute
        job.hint()
