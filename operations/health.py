"""/healthz says that this process can serve. /readyz also says that background work is being done."""

import time

from django.db import DatabaseError, InterfaceError, connection
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils import timezone

from core import sweep
from core.api import problems
from core.errors import Unavailable
from notifications import backlog
from operations.models import Pulse

SWEEP = "sweep"
PULSE_SECONDS = 5
STALE_SECONDS = 60

_last_pulse = -float(PULSE_SECONDS)


@sweep.register
def _note_sweep() -> None:
    global _last_pulse
    if abs(time.time() - _last_pulse) >= PULSE_SECONDS:
        Pulse.beat(SWEEP)
        _last_pulse = time.time()


def sweep_age() -> float | None:
    """In seconds. A sweep needs beat, the broker, a worker and the database, so this vouches for them all."""
    last = Pulse.last(SWEEP)
    return None if last is None else round(max((timezone.now() - last).total_seconds(), 0), 1)


def alive(request: HttpRequest) -> HttpResponse:
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except (DatabaseError, InterfaceError):
        return problems.respond(Unavailable("The database is unavailable."))
    return JsonResponse({"status": "ok"})


def ready(request: HttpRequest) -> HttpResponse:
    try:
        age, late, failing = sweep_age(), backlog.late_seconds(), backlog.failing_seconds()
    except (DatabaseError, InterfaceError):
        return problems.respond(Unavailable("The database is unavailable."))
    if age is None or age > STALE_SECONDS:
        detail = (
            f"No sweep has run in the last {STALE_SECONDS} seconds. Check beat, the broker and the workers."
        )
        return problems.respond(Unavailable(detail, code="no_sweep", last_sweep_seconds_ago=age))
    # These are only warnings. Otherwise an agent could take the server out of service with a callback that
    # never answers.
    troubles = {"notices_late": late > STALE_SECONDS, "notices_failing": failing > 0}
    return JsonResponse(
        {
            "status": "ok",
            "last_sweep_seconds_ago": age,
            "notices_late_seconds": late,
            "notices_failing_seconds": failing,
            "warnings": [name for name, applies in troubles.items() if applies],
        }
    )
