"""Sealing events into a hash chain, in batches, so that writing one takes no global lock."""

from collections.abc import Iterator
from datetime import UTC
from typing import Any

from django.db import models

from audit.models import TEXT_DIGEST, Choice, Event, Link
from audit.trail import EMPTIED
from core import exactjson, jobs, sweep
from core.db import locks
from core.db.prepared import Prepared
from core.db.statements import insert_many
from core.db.transactions import atomic

BATCH = 500
LINK = ("position", "event_id", "digest")


def seal_next() -> bool:
    if not _has_unsealed():
        return False
    with atomic():
        locks.advisory_lock("audit chain")
        events = _unsealed()
        if not events:
            return False
        # A range, since the ORM is slow to spell out hundreds of ids.
        in_chain = Link.objects.filter(event_id__range=(events[0].pk, events[-1].pk))
        linked = set(in_chain.values_list("event_id", flat=True))
        position, digest = Link.objects.values_list("position", "digest").last() or (0, "")
        links = []
        for event in events:
            if event.pk not in linked:
                position, digest = position + 1, _digest(digest, event)
                links.append((position, event.pk, digest))
        insert_many(Link, LINK, links)
        seen = sorted({(column, getattr(event, column)) for event in events for column in Choice.COLUMNS})
        Choice.objects.bulk_create([Choice(column=c, value=v) for c, v in seen], ignore_conflicts=True)
        # An event's digest does not include `sealed`.
        models.QuerySet(Event).filter(sealed=False, pk__in=in_chain.values("event_id")).update(sealed=True)
    return len(events) == BATCH


def _has_unsealed() -> bool:
    # Not `exists`, which drops the order. After a burst, PostgreSQL would then read the whole table.
    return Event.objects.filter(sealed=False).values_list("pk").first() is not None


@Prepared
def _unsealed() -> models.QuerySet[Event]:
    return Event.objects.filter(sealed=False).defer("text")[:BATCH]


def head() -> str:
    """The last link of the chain. A copy kept elsewhere reveals a chain that was cut short or rebuilt."""
    return str(Link.objects.last() or "0:")


def faults(known_head: str = "") -> Iterator[str]:
    previous = Link(position=0)
    while links := list(Link.objects.filter(position__gt=previous.position)[:BATCH]):
        events = Event.objects.in_bulk([link.event_id for link in links])
        yield from text_faults(list(events.values()))
        for link in links:
            if link.position != previous.position + 1:
                yield f"The chain has a gap before event {link.event_id}: events were removed."
            elif link.event_id not in events:
                yield f"Event {link.event_id} was removed."
            elif link.digest != _digest(previous.digest, events[link.event_id]):
                yield f"Event {link.event_id} was altered."
            previous = link
    unlinked = Event.objects.filter(sealed=True).exclude(pk__in=Link.objects.values("event_id"))
    for event_id in unlinked.values_list("pk", flat=True)[:100]:
        yield f"Event {event_id} is marked as sealed, but is not in the chain."
    position, _, digest = known_head.partition(":")
    if digest and not Link.objects.filter(position=position, digest=digest).exists():
        yield f"The chain no longer passes through {known_head}: it was cut short or rebuilt."


def faults_of(events: list[Event]) -> Iterator[str]:
    """Check these events alone, each against the link before it."""
    found = proofs(list(Link.objects.filter(event_id__in=[event.pk for event in events])))
    for event in events:
        if proof := found.get(event.pk):
            if proof["digest"] != _digest(proof["previous"], event):
                yield f"Event {event.pk} was altered."
        elif event.sealed:
            yield f"Event {event.pk} is marked as sealed, but is not in the chain."
    yield from text_faults(events)


def proofs(links: list[Link]) -> dict[int, dict[str, Any]]:
    """By each event's id: its link, and the exact text whose SHA-256 the link's digest should be."""
    events = Event.objects.in_bulk([link.event_id for link in links])
    before = Link.objects.in_bulk([link.position - 1 for link in links])
    found = {}
    for link in links:
        previous, event = before.get(link.position - 1, Link()).digest, events.get(link.event_id)
        found[link.event_id] = {
            "position": link.position,
            "digest": link.digest,
            "previous": previous,
            "hashed": exactjson.dumps(_hashed(previous, event)) if event else "",
        }
    return found


def text_faults(events: list[Event]) -> Iterator[str]:
    """Free text must match its digest, or else a later event must say that it removed it."""
    removals = Event.objects.filter(pk__in={event.text_removed_by for event in events} - {None})
    emptied = {each.pk: set(_sealed_value(each, EMPTIED) or []) for each in removals}
    for event in events:
        digest = _sealed_value(event, TEXT_DIGEST)
        if event.text is not None:
            if digest != exactjson.digest(event.text, salt=event.text_salt or ""):
                yield f"The text of event {event.pk} was altered."
        elif digest and event.pk not in emptied.get(event.text_removed_by or 0, ()):
            yield f"The text of event {event.pk} was removed, and no purge or erasure says so."


def _sealed_value(event: Event, key: str) -> Any:
    return event.data.get(key) if isinstance(event.data, dict) else None  # It may have been tampered with.


def _digest(previous_digest: str, event: Event) -> str:
    return exactjson.digest(_hashed(previous_digest, event))


def _hashed(previous_digest: str, event: Event) -> list[Any]:
    """An event's digest is the SHA-256 of this, as JSON."""
    about = [
        event.type,
        event.subject_type,
        event.subject_id,
        event.actor_kind,
        event.actor_id,
        event.actor_name,
    ]
    time = event.created_at.astimezone(UTC).isoformat(timespec="microseconds")
    return [previous_digest, event.pk, time, *about, event.data]


job = jobs.Job("secondkey.seal", seal_next, threads=1)


@sweep.register
def _look_for_unsealed_events() -> None:
    if _has_unsealed():
        job.hint()
