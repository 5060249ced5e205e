"""Folding notices into one: by a person's choice, or by themselves in a burst."""

from datetime import datetime, timedelta

from django.db.models import Min, QuerySet
from django.utils import timezone

from core.links import link
from notifications.models import Delivery
from notifications.notices import Content

BURST = 5
BURST_WINDOW = timedelta(minutes=5)
BURST_DELAY = timedelta(minutes=2)
CHOSEN_DELAY = timedelta(hours=1)
TIME_TO_ACT = timedelta(minutes=10)
MAX_ITEMS = 1000
MAX_LISTED = 100


def sharing(delivery: Delivery, deliveries: QuerySet[Delivery]) -> QuerySet[Delivery]:
    """Those for the same person or chat."""
    return deliveries.filter(recipient=delivery.recipient_id, receiver=delivery.receiver_id)


def put_off(delivery: Delivery, content: Content) -> datetime | None:
    """When the digest that this notice joins is due, or None to send it now."""
    if content.deadline is None or content.urgent:
        return None
    others = sharing(delivery, Delivery.objects.exclude(pk=delivery.pk).exclude(state=Delivery.State.SKIPPED))
    recent = others.filter(created_at__range=(delivery.created_at - BURST_WINDOW, delivery.created_at))
    by_choice = delivery.recipient and delivery.recipient.wants_digest
    if not (by_choice or recent[BURST - 1 :].exists()):
        return None
    waiting = others.filter(state=Delivery.State.PENDING, in_digest=True).aggregate(due=Min("due_at"))
    due = waiting["due"] or timezone.now() + (CHOSEN_DELAY if by_choice else BURST_DELAY)
    return due if due + TIME_TO_ACT < content.deadline else None


def combine(contents: list[Content]) -> Content:
    if len(contents) == 1:
        return contents[0]
    items = sorted(contents, key=lambda content: content.deadline or timezone.now())
    context = {"items": items[:MAX_LISTED], "left_out": max(len(items) - MAX_LISTED, 0)}
    return Content(f"{len(items)} reviews are waiting", "digest", context, link("admin:index"))
