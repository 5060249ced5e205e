import logging
import re
import secrets
import time
from collections.abc import Callable

from django.http import HttpRequest, HttpResponse

from core import jobs
from core.api import longpoll, lookups
from operations import health, logs, metrics

logger = logging.getLogger(__name__)

View = Callable[[HttpRequest], HttpResponse]
# Answered before the host is checked, since probes and scrapers ask by address.
PROBES: dict[str, View] = {"/healthz": health.alive, "/readyz": health.ready, "/metrics": metrics.expose}
GIVEN_ID = re.compile(r"[\w.:-]{8,64}", re.ASCII)
METHODS = {"GET", "HEAD", "POST", "PATCH"}


def observe(get_response: View) -> View:
    """Gives each request an id, a line in the log, and a count in the metrics."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if probe := PROBES.get(request.path.rstrip("/")):
            response = probe(request)
            jobs.close_spare_connection()  # Probes have a thread of their own.
            return response
        given, started = request.META.get("HTTP_X_REQUEST_ID", ""), time.perf_counter()
        token = logs.request_id.set(given if GIVEN_ID.fullmatch(given) else secrets.token_hex(8))
        try:
            response = get_response(request)
            response["X-Request-ID"] = logs.request_id.get()
            if longpoll.HEADER not in response and not lookups.state_of(request).needed:
                _note(request, response.status_code, time.perf_counter() - started)
            return response
        finally:
            logs.request_id.reset(token)

    return middleware


def _note(request: HttpRequest, status: int, seconds: float) -> None:
    # Use the route's name. A path can hold a token, and would create unlimited labels.
    match = request.resolver_match
    route, method = (
        match.view_name if match else "other",
        request.method if request.method in METHODS else "other",
    )
    metrics.requests.labels(route, method, status).observe(seconds)
    caller = request.META.get("secondkey.caller")
    fields = {"route": route, "method": method, "status": status, "ms": round(seconds * 1000, 1)}
    fields |= {
        "subject": match and match.kwargs.get("pk"),
        "caller": caller and f"{caller.kind} {caller.name}",
    }
    logger.info("request", extra={"fields": fields})
