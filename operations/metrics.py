"""Prometheus metrics. All but the requests' are read from the database, so every server reports the same."""

import os
import secrets
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db.models import Count, Min, QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from audit.models import Event
from calls.models import Call
from core.api import problems
from core.errors import Forbidden
from notifications import backlog
from notifications.models import Channel, Delivery
from operations import health
from reviews.models import Execution, Review, State, Stop
from workflows.models import Run
from workflows.states import OPEN

requests = Histogram(
    "secondkey_request_seconds",
    "Time to answer a request, without a long poll's waiting.",
    ["route", "method", "status"],
    buckets=[0.005, 0.02, 0.1, 0.5, 2.5],
    registry=None,
)


class Backlog(Collector):
    def collect(self) -> Iterator[GaugeMetricFamily]:
        now, pending = timezone.now(), Review.objects.filter(state=State.PENDING)
        notices = Delivery.objects.filter(state=Delivery.State.PENDING)
        age = health.sweep_age()
        gauges = {
            "reviews_pending": ("Reviews that wait for people.", pending.count()),
            "reviews_oldest_seconds": ("How long the oldest has waited.", _age(pending, "created_at", now)),
            "reviews_stranded": (
                "Pending reviews that nobody at hand can decide.",
                pending.stranded().count(),
            ),
            "outcomes_unknown": (
                "Reviews whose outcome a person must settle.",
                Review.objects.filter(execution=Execution.UNKNOWN).count(),
            ),
            "calls_due": (
                "Steps and approved calls that wait for a worker.",
                Call.objects.queued().filter(due_at__lte=now).count(),
            ),
            "notices_pending": ("Emails and webhooks yet to be sent.", notices.count()),
            "notices_failing_seconds": (
                "Age of the oldest that could not be sent.",
                backlog.failing_seconds(),
            ),
            "notices_late_seconds": ("How long the oldest that is due has waited.", backlog.late_seconds()),
            "events_unsealed": (
                "Audit events not yet in the chain.",
                Event.objects.filter(sealed=False).count(),
            ),
            "stops": ("Stop switches that are on.", Stop.objects.count()),
            "sweep_age_seconds": ("Time since the last sweep.", float("inf") if age is None else age),
        }
        for name, (documentation, value) in gauges.items():
            yield GaugeMetricFamily(f"secondkey_{name}", documentation, value)
        yield _failing_notices()
        yield _by_state("runs_open", "Runs that have not ended.", Run.objects.filter(finished_at=None), OPEN)
        lately = Review.objects.filter(created_at__gt=now - timedelta(hours=1))
        yield _by_state("reviews_last_hour", "Reviews proposed in the last hour.", lately, State.values)


def _age(rows: QuerySet[Any], column: str, now: datetime) -> float:
    return (now - (rows.aggregate(oldest=Min(column))["oldest"] or now)).total_seconds()


def _by_state(name: str, documentation: str, rows: QuerySet[Any], states: Any) -> GaugeMetricFamily:
    counts = dict(rows.order_by().values_list("state").annotate(count=Count("*")))
    family = GaugeMetricFamily(f"secondkey_{name}", documentation, labels=["state"])
    for state in states:
        family.add_metric([str(state)], counts.get(state, 0))
    return family


def _failing_notices() -> GaugeMetricFamily:
    counts = backlog.failing_by_channel()
    family = GaugeMetricFamily("secondkey_notices_failing", "Notices that met an error.", labels=["channel"])
    for channel in Channel.values:
        family.add_metric([channel], counts.get(channel, 0))
    return family


def expose(request: HttpRequest) -> HttpResponse:
    token, given = settings.SECONDKEY_METRICS_TOKEN, request.headers.get("Authorization", "")
    if not (token and secrets.compare_digest(given.encode(), f"Bearer {token}".encode())):
        return problems.respond(
            Forbidden('Send the value of SECONDKEY_METRICS_TOKEN as "Authorization: Bearer".')
        )
    registry = CollectorRegistry()
    registry.register(Backlog())
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        MultiProcessCollector(registry)
    else:
        registry.register(requests)
    return HttpResponse(generate_latest(registry), CONTENT_TYPE_LATEST)
