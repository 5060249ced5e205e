"""Combining notices into a digest, if a person asked for that or if many arrive at once."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Min, QuerySet
from django.utils import timezone

from core.links import link
from notifications.models import Delivery
from notifications.notices import Content

# Each is a count, a window and a delay: that many notices in the window start a digest after the delay.
BURSTS = [(50, timedelta(minutes=5), timedelta(minutes=2)), (5, timedelta(minutes=1), timedelta(seconds=20))]
CHOSEN_DELAY = timedelta(hours=1)
TIME_TO_ACT = 0.25  # A delayed notice must leave at least this share of the delay before its deadline.
MAX_ITEMS = 1000
MAX_LISTED = 100


def for_same_addressee(delivery: Delivery, deliveries: QuerySet[Delivery]) -> QuerySet[Delivery]:
    """Filter the deliveries to those for the same person or chat."""
    return deliveries.filter(recipient=delivery.recipient_id, receiver=delivery.receiver_id)


def digest_due_at(delivery: Delivery, content: Content) -> datetime | None:
    """When the digest that this notice joins is due, or None to send it now."""
    if content.urgent or not content.url:
        return None
    others = for_same_addressee(
        delivery, Delivery.objects.exclude(pk=delivery.pk).exclude(state=Delivery.State.SKIPPED)
    )
    waiting = others.filter(state=Delivery.State.PENDING, in_digest=True)
    for delay in _delays(delivery, content, others):
        latest = timezone.now() + delay
        if leaves_time(delay, content.deadline):
            return waiting.filter(due_at__lte=latest).aggregate(due=Min("due_at"))["due"] or latest
    return None


def _delays(delivery: Delivery, content: Content, others: QuerySet[Delivery]) -> Iterator[timedelta]:
    """The waits that apply, longest first."""
    if content.deadline and delivery.recipient and delivery.recipient.wants_digest:
        yield CHOSEN_DELAY
    yield from burst_delays(others, delivery.created_at)


def burst_delays(earlier: QuerySet[Any], at: datetime) -> Iterator[timedelta]:
    """The waits that an addressee's earlier notices call for, longest first. They need a `created_at`."""
    for count, window, delay in BURSTS:
        if earlier.filter(created_at__range=(at - window, at))[count - 1 :].exists():
            yield delay


def leaves_time(delay: timedelta, deadline: datetime | None) -> bool:
    return deadline is None or timezone.now() + delay * (1 + TIME_TO_ACT) < deadline


def combine(contents: list[Content]) -> Content:
    if len(contents) == 1:
        return contents[0]
    items = sorted(contents, key=lambda content: content.deadline or timezone.now())
    button = "Open the inbox" if any(item.deadline for item in items) else "Open Secondkey"
    context = {"items": items[:MAX_LISTED], "left_out": max(len(items) - MAX_LISTED, 0), "button": button}
    what = "reviews are waiting" if all(item.deadline for item in items) else "notices about reviews"
    return Content(f"{len(items)} {what}", "digest", context, link("admin:index"))
