import logging
import random
import re
import time
from collections.abc import Callable

from django.http import HttpRequest, HttpResponse

from core import jobs, tracing
from core.api import longpoll, lookups
from operations import health, logs, metrics

logger = logging.getLogger(__name__)

View = Callable[[HttpRequest], HttpResponse]
# Answered before the host is checked, since probes and scrapers ask by address.
PROBES: dict[str, View] = {"/healthz": health.alive, "/readyz": health.ready, "/metrics": metrics.expose}
GIVEN_ID = re.compile(r"[\w.:-]{8,64}", re.ASCII)
METHODS = {"GET", "HEAD", "POST", "PATCH"}

_ids = random.Random()  # A user's Python code can seed the shared one.


def observe(get_response: View) -> View:
    """Gives each request an id, a line in the log, and a count in the metrics."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if probe := PROBES.get(request.path.rstrip("/")):
            response = probe(request)
            jobs.close_spare_connection()  # Probes have a thread of their own.
            return response
        given, started = request.META.get("HTTP_X_REQUEST_ID", ""), time.perf_counter()
        token = logs.request_id.set(given if GIVEN_ID.fullmatch(given) else f"{_ids.getrandbits(64):016x}")
        try:
            response = _traced(request, get_response)
            response["X-Request-ID"] = logs.request_id.get()
            if longpoll.HEADER not in response and not lookups.state_of(request).needed:
                _note(request, response.status_code, time.perf_counter() - started)
            return response
        finally:
            logs.request_id.reset(token)

    return middleware


def _traced(request: HttpRequest, get_response: View) -> HttpResponse:
    # Django's own instrumentation would record the URL, which can hold a token or a search.
    with tracing.span("request", request.META.get("HTTP_TRACEPARENT"), kind="SERVER") as span:
        response = get_response(request)
        if span:
            method, route = _method_and_route(request)
            span.update_name(f"{method} {route}")
            span.set_attribute("http.request.method", method)
            span.set_attribute("http.response.status_code", response.status_code)
            if response.status_code >= 500:
                tracing.mark_failed(span, str(response.status_code))
        return response


def _method_and_route(request: HttpRequest) -> tuple[str, str]:
    """The route's name. A path can hold a token, and would create unlimited labels."""
    match, method = request.resolver_match, str(request.method)
    return method if method in METHODS else "other", match.view_name if match else "other"


def _note(request: HttpRequest, status: int, seconds: float) -> None:
    match, (method, route) = request.resolver_match, _method_and_route(request)
    metrics.requests.labels(route, method, status).observe(seconds)
    caller = request.META.get("secondkey.caller")
    fields = {"route": route, "method": method, "status": status, "ms": round(seconds * 1000, 1)}
    fields |= {
        "subject": match and match.kwargs.get("pk"),
        "caller": caller and f"{caller.kind} {caller.name}",
    }
    logger.info("request", extra={"fields": fields})
