"""The life of one attempt: it is leased, and it ends. The caller holds the owner's lock."""

from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.utils import timezone

from calls.models import Call, CallState
from calls.owners import Delay, Owner, Ready
from core import display, lookups
from core.outbound import Busy, CallError, NeverLeft, Unclear

LEASE = timedelta(seconds=10)
LOOKUP_LEASE = timedelta(seconds=30)  # Longer than any lookup.
# A stop can hold thousands of calls, which would keep the workers busy if each came up often.
PAUSE_WHILE_STOPPED = timedelta(minutes=2)
PAUSE_WHILE_BLOCKED = timedelta(seconds=3)

ERROR_HIDDEN = "The attempt gave an error. It is hidden, since policy has a person review this call's result."


class Lease(NamedTuple):
    """The right to make a call, once the transaction that gave it has committed."""

    call: Call
    ready: Ready
    lookup: str = ""  # If set, `ready` is only this lookup, which the call needs before it can start.


def lease_end() -> datetime:
    return timezone.now() + LEASE


def begin(call: Call, owner: Owner) -> Lease | None:
    try:
        answer = owner.start(call)
    except lookups.Needed as needed:
        # It stays queued, so this is no attempt. If the worker dies, the call just becomes due again.
        call.parked, call.due_at = False, timezone.now() + LOOKUP_LEASE
        call.save_later()
        return Lease(call, Ready(needed.work, LOOKUP_LEASE.total_seconds(), idempotent=True), needed.key)
    match answer:
        case Ready() as ready:
            return lease(call, ready)
        case Delay(is_stop, pause):
            call.parked = is_stop
            call.due_at = timezone.now() + (
                pause or (PAUSE_WHILE_STOPPED if is_stop else PAUSE_WHILE_BLOCKED)
            )
            call.save()
        case None:
            drop(call)
    return None


def lease(call: Call, ready: Ready) -> Lease:
    call.state, call.started_at, call.due_at = CallState.RUNNING, timezone.now(), lease_end()
    call.idempotent, call.parked = ready.idempotent, False
    call.save_later()
    return Lease(call, ready)


def drop(call: Call) -> None:
    """For an attempt that has not started, and never will."""
    if call.state == CallState.QUEUED and call.saved_pk():
        Call.objects.filter(pk=call.pk).delete()
    call.state = CallState.ENDED


def abandon(call: Call, error: str) -> None:
    """After a restore, for an attempt that may have been made since the backup. Its owner is not told."""
    if call.state == CallState.QUEUED:
        drop(call)
    else:
        call.state, call.finished_at, call.unclear, call.error = CallState.ENDED, timezone.now(), True, error
        call.save()


def end(call: Call, owner: Owner, result: Any) -> None:
    """`result` is what the call returned, or its CallError."""
    call.state, call.finished_at, call.unclear = CallState.ENDED, timezone.now(), isinstance(result, Unclear)
    error = display.as_error(str(result)) if isinstance(result, CallError) else ""
    is_held = not isinstance(result, NeverLeft) and owner.holds_result()
    call.error = ERROR_HIDDEN if error and is_held else error
    if not call.save_if(state=CallState.RUNNING):
        return  # Its lease ran out, and someone may have settled or retried it since.
    is_safe_to_repeat = isinstance(result, NeverLeft) or (
        isinstance(result, Unclear | Busy) and call.idempotent
    )
    maybe_ran = call.maybe_ran or call.unclear
    if is_held and not isinstance(result, CallError):
        owner.hold({"result": result})
    elif not isinstance(result, CallError):
        owner.succeed(result)
    elif is_safe_to_repeat and (pause := owner.retry(call)) is not None:
        _queue_retry(call, max(pause, result.retry_after), maybe_ran)
    elif (call.unclear and not is_safe_to_repeat) or (maybe_ran and owner.failure_must_be_certain()):
        owner.mark_unknown(call.error)
    elif is_held:
        owner.hold({"error": error})
    else:
        owner.fail(call.error)


def _queue_retry(call: Call, pause: float, maybe_ran: bool) -> None:
    same = ["kind", "owner_id", "target", "caller", "destination", "queued_at"]
    Call(
        number=call.number + 1,
        retries=call.retries + 1,
        maybe_ran=maybe_ran,
        due_at=timezone.now() + timedelta(seconds=pause),
        **{name: getattr(call, name) for name in same},
    ).save()
