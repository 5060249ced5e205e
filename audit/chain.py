"""Sealing events into a hash chain, in batches, so that writing one takes no global lock."""

from collections.abc import Iterator
from datetime import UTC

from django.db import models

from audit.models import Event, Link
from core import exactjson, jobs, sweep
from core.db import locks
from core.db.prepared import Prepared
from core.db.transactions import atomic

BATCH = 500


def seal_next() -> bool:
    if not Event.objects.filter(sealed=False).exists():
        return False
    with atomic():
        locks.advisory_lock("audit chain")
        events = _unsealed()
        if not events:
            return False
        # A range, since the ORM is slow to spell out hundreds of ids.
        in_chain = Link.objects.filter(event_id__range=(events[0].pk, events[-1].pk))
        linked = set(in_chain.values_list("event_id", flat=True))
        last, links = Link.objects.last() or Link(position=0), []
        for event in events:
            if event.pk not in linked:
                links.append(last := Link(last.position + 1, event.pk, _digest(last, event)))
        Link.objects.bulk_create(links)
        # This is the only update that an event ever gets. Its digest does not include `sealed`.
        models.QuerySet(Event).filter(sealed=False, pk__in=in_chain.values("event_id")).update(sealed=True)
    return len(events) == BATCH


@Prepared
def _unsealed() -> models.QuerySet[Event]:
    return Event.objects.filter(sealed=False)[:BATCH]


def head() -> str:
    """The last link of the chain. A copy kept elsewhere reveals a chain that was cut short or rebuilt."""
    return str(Link.objects.last() or "0:")


def faults(known_head: str = "") -> Iterator[str]:
    previous = Link(position=0)
    while links := list(Link.objects.filter(position__gt=previous.position)[:BATCH]):
        events = Event.objects.in_bulk([link.event_id for link in links])
        for link in links:
            if link.position != previous.position + 1:
                yield f"The chain has a gap before event {link.event_id}: events were removed."
            elif link.event_id not in events:
                yield f"Event {link.event_id} was removed."
            elif link.digest != _digest(previous, events[link.event_id]):
                yield f"Event {link.event_id} was altered."
            previous = link
    unlinked = Event.objects.filter(sealed=True).exclude(pk__in=Link.objects.values("event_id"))
    for event_id in unlinked.values_list("pk", flat=True)[:100]:
        yield f"Event {event_id} is marked as sealed, but is not in the chain."
    position, _, digest = known_head.partition(":")
    if digest and not Link.objects.filter(position=position, digest=digest).exists():
        yield f"The chain no longer passes through {known_head}: it was cut short or rebuilt."


def _digest(previous: Link, event: Event) -> str:
    about = [
        event.type,
        event.subject_type,
        event.subject_id,
        event.actor_kind,
        event.actor_id,
        event.actor_name,
    ]
    time = event.created_at.astimezone(UTC).isoformat(timespec="microseconds")
    return exactjson.digest([previous.digest, event.pk, time, *about, event.data])


job = jobs.Job("secondkey.seal", seal_next, threads=1)


@sweep.register
def _look_for_unsealed_events() -> None:
    if Event.objects.filter(sealed=False).exists():
        job.hint()
