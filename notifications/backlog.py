"""How well notices are getting out, for the probes and the metrics."""

from datetime import datetime

from django.db.models import Count, Min, QuerySet
from django.utils import timezone

from notifications import sending
from notifications.models import Delivery


def late_seconds() -> float:
    """How long the oldest notice that is due has waited for a thread."""
    return _age(sending.due().aggregate(oldest=Min("due_at"))["oldest"])


def failing_seconds() -> float:
    """The age of the oldest notice that met an error, and will be tried again."""
    return _age(_failing().aggregate(oldest=Min("created_at"))["oldest"])


def failing_by_channel() -> dict[str, int]:
    return dict(_failing().order_by().values_list("channel").annotate(count=Count("*")))


def _failing() -> QuerySet[Delivery]:
    return Delivery.objects.filter(state=Delivery.State.PENDING).exclude(error="")


def _age(since: datetime | None) -> float:
    return round((timezone.now() - since).total_seconds(), 1) if since else 0
