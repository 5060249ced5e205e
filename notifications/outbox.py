"""Notices are rows, written with the change that they announce. `sending.py` sends them after it commits."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase

from django.db import models
from django.db.models import F, Q
from django.utils import timezone

from accounts.models import Caller, User
from core import snapshot
from core.db.transactions import atomic, write_later
from notifications import sending
from notifications.models import Channel, Delivery, Receiver


def notify(notice: str, subject: models.Model, people: Iterable[User | None], *, once: bool = False) -> None:
    """Queue an email to each person. With `once`, skip anyone who has had this notice or is about to."""
    reachable = {person for person in people if person and person.is_active and person.email}
    if once and reachable:
        earlier = Delivery.objects.filter(notice=notice, subject_id=str(subject.pk))
        told = set(earlier.exclude(state=Delivery.State.SKIPPED).values_list("recipient", flat=True))
        reachable = {person for person in reachable if person.pk not in told}
    _queue([Delivery(notice=notice, subject_id=str(subject.pk), recipient=person) for person in reachable])


def notify_chats(
    notice: str, subject: models.Model, role_ids: Collection[int], channels: Collection[str]
) -> bool:
    """Queue a notice to these roles' chats in these channels. Return whether there was any."""
    chats = [
        receiver
        for receiver, its_roles in _receivers()
        if receiver.channel in channels and receiver.channel != Channel.WEBHOOK and its_roles & set(role_ids)
    ]
    return _queue([_to(chat, notice, subject) for chat in chats])


def publish(event: str, subject: models.Model, *, callback: tuple[int | None, str] = (None, "")) -> None:
    """Queue the event for each subscribed webhook, and for a callback: a receiver's id and a URL."""
    write_later(_publish, (event, subject, *callback))


def _publish(events: list[tuple[str, models.Model, int | None, str]]) -> None:
    hooks = [receiver for receiver, _ in _receivers() if receiver.channel == Channel.WEBHOOK]
    deliveries = []
    for event, subject, receiver_id, url in events:
        asking = [hook for hook in hooks if any(fnmatchcase(event, pattern) for pattern in hook.patterns)]
        deliveries += [_to(hook, event, subject) for hook in asking]
        if url:
            about = {"notice": event, "subject_id": str(subject.pk), "channel": Channel.CALLBACK}
            deliveries.append(Delivery(receiver_id=receiver_id, url=url, **about))
    _queue(deliveries)


@snapshot.part(Receiver, Receiver.roles.through)
def _receivers() -> Sequence[tuple[Receiver, set[int]]]:
    """The active chats and webhooks, each with the ids of its roles."""
    roles = defaultdict(set)
    for receiver_id, role_id in Receiver.roles.through.objects.values_list("receiver", "role"):
        roles[receiver_id].add(role_id)
    active = Receiver.objects.filter(is_active=True).exclude(channel=Channel.CALLBACK)
    return [(receiver, roles[receiver.pk]) for receiver in active]


def callbacks_of(caller: Caller) -> Receiver:
    """The receiver that holds the secret for signing this caller's callbacks."""
    name = f"callbacks of {caller.actor.kind} {caller}"
    return Receiver.objects.get_or_create(channel=Channel.CALLBACK, name=name)[0]


@atomic()
def send_now(notice: str, receiver: Receiver) -> Delivery:
    """Queue a notice about a receiver to itself, and end any pause that it asked for."""
    Receiver.objects.filter(pk=receiver.pk, paused_until__isnull=False).update(paused_until=None)
    _queue([delivery := _to(receiver, notice, receiver)])
    return delivery


def retriable(deliveries: models.QuerySet[Delivery]) -> models.QuerySet[Delivery]:
    """Those that have failed, or wait for their next attempt. One that is being sent would go twice."""
    failing = Q(state=Delivery.State.PENDING) & ~Q(error="") & ~Q(leased_until=F("due_at"))
    return deliveries.filter(Q(state=Delivery.State.FAILED) | failing)


@atomic()
def retry(deliveries: models.QuerySet[Delivery]) -> int:
    """Make them due now, even if their receiver asked for a pause."""
    again = retriable(deliveries)
    paused = Receiver.objects.filter(pk__in=again.values("receiver"), paused_until__isnull=False)
    paused.update(paused_until=None)
    for job in sending.JOBS:
        job.hint()
    return again.update(state=Delivery.State.PENDING, due_at=timezone.now())


def _to(receiver: Receiver, notice: str, subject: models.Model) -> Delivery:
    return Delivery(notice=notice, subject_id=str(subject.pk), channel=receiver.channel, receiver=receiver)


def _queue(deliveries: list[Delivery]) -> bool:
    if deliveries:
        Delivery.objects.bulk_create(deliveries)
        (sending.mail_job if deliveries[0].channel == Channel.EMAIL else sending.http_job).hint()
    return bool(deliveries)
