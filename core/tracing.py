"""OpenTelemetry spans, if SECONDKEY_TRACING is set. A span holds ids, names and states, and never a payload.

A review or a run stores the `traceparent` of the request that began it, so later work joins that trace.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from typing import Any

from django.conf import settings

HEADER = "traceparent"


@contextmanager
def span(name: str, parent: str | None, *, kind: str = "INTERNAL", **options: Any) -> Iterator[Any]:
    """Yield the span, or None while tracing is off. It leaves out exceptions, which can quote a payload."""
    if not settings.SECONDKEY_TRACING:
        yield None
        return
    from opentelemetry.trace import SpanKind

    with (
        provider()
        .get_tracer("secondkey")
        .start_as_current_span(
            name,
            _format().extract({HEADER: parent or ""}),
            SpanKind[kind],
            record_exception=False,
            set_status_on_exception=False,
            **options,
        ) as started
    ):
        yield started


def record_past(name: str, parent: str | None, began: datetime, attributes: dict[str, Any]) -> None:
    """For something that took longer than any process lives, and ends now."""
    with span(name, parent, attributes=attributes, start_time=int(began.timestamp() * 1e9)):
        pass


def mark_failed(failed: Any, kind_of_error: str) -> None:
    from opentelemetry.trace import StatusCode

    failed.set_attribute("error.type", kind_of_error)
    failed.set_status(StatusCode.ERROR)


def current() -> str | None:
    """The `traceparent` of the span that this thread is in."""
    headers: dict[str, str] = {}
    if settings.SECONDKEY_TRACING:
        _format().inject(headers)
    return headers.get(HEADER)


@cache
def provider() -> Any:
    """It reads the standard OTEL_* variables, and sends spans in batches from a thread of its own."""
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    name = os.environ.get("OTEL_SERVICE_NAME") or "secondkey"
    made = TracerProvider(resource=Resource.create({"service.name": name}))
    made.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    return made


@cache
def _format() -> Any:
    """Only W3C's trace context. Baggage is the caller's own text."""
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    return TraceContextTextMapPropagator()
