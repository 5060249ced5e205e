"""Sending what is due in the outbox, with retries."""

import logging
import threading
from datetime import timedelta
from typing import Any

from django.db.models import F, Q, QuerySet
from django.utils import timezone

from core import exactjson, jobs, sweep
from core.db.transactions import atomic
from core.outbound import CallError
from notifications import digests, notices, smtp
from notifications.channels import chat, email, webhook
from notifications.models import TEST, Channel, Delivery, Receiver
from notifications.shares import Shares

logger = logging.getLogger(__name__)

SENDERS: dict[str, Any] = {
    Channel.EMAIL: email.send,
    Channel.SLACK: chat.to_slack,
    Channel.TEAMS: chat.to_teams,
}
BY_MAIL = Q(channel=Channel.EMAIL)
LEASE = timedelta(minutes=1)
SHORTEST_PAUSE = timedelta(seconds=2)
LONGEST_PAUSE = timedelta(minutes=10)
HTTP_PATIENCE = timedelta(days=3)


class Sender:
    """Sends the deliveries that match `which`. `addressee` is the column that says whom one is for."""

    def __init__(self, name: str, which: Q, addressee: str, shares: Shares) -> None:
        self.which, self.addressee, self.shares = which, addressee, shares
        self._leasing = threading.Lock()
        self.job = jobs.Job(name, self.deliver_next, threads=shares.threads)
        sweep.register(self._look_for_due_deliveries)

    def deliver_next(self) -> bool:
        jobs.release_connection()  # Whoever has the lock may be waiting for one.
        with self._leasing:
            if not (batch := _lease_next(self._available())):
                return False
            self.shares.take(addressee := getattr(batch[0], self.addressee))
        outcome: dict[str, Any] = {}
        try:
            if _has_any(self._available()):
                self.job.wake_another()
            outcome = _attempt(batch)
            # If the lease ran out meanwhile, the rows belong to a later attempt.
            leased = Delivery.objects.filter(pk__in=[each.pk for each in batch], due_at=batch[0].due_at)
            leased.filter(state=Delivery.State.PENDING).update(**outcome)
        finally:
            self.shares.give_back(addressee, failed="error" in outcome)
        return True

    def _available(self) -> QuerySet[Delivery]:
        return due().filter(self.which).exclude(**{f"{self.addressee}__in": self.shares.used_up()})

    def _look_for_due_deliveries(self) -> None:
        if _has_any(due().filter(self.which)):
            self.job.hint()


def due() -> QuerySet[Delivery]:
    now = timezone.now()
    paused = Receiver.objects.filter(paused_until__gt=now)
    return Delivery.objects.filter(state=Delivery.State.PENDING, due_at__lte=now).exclude(receiver__in=paused)


def _has_any(deliveries: QuerySet[Delivery]) -> bool:
    # Not `exists`, which drops the order. After a burst, PostgreSQL would then read the whole table.
    return deliveries.order_by("due_at").values_list("pk").first() is not None


@atomic()
def _lease_next(available: QuerySet[Delivery]) -> list[Delivery]:
    """One delivery, or all of one digest. If the worker dies, they are due again when the lease ends."""
    due = available.select_for_update(skip_locked=True).order_by("due_at", "created_at")
    first = due.first()
    if first is None:
        return []
    batch = (
        list(digests.for_same_addressee(first, due).filter(in_digest=True)[: digests.MAX_ITEMS])
        if first.in_digest
        else [first]
    )
    until = timezone.now() + LEASE
    Delivery.objects.filter(pk__in=[each.pk for each in batch]).update(
        attempts=F("attempts") + 1, due_at=until, leased_until=until
    )
    batch[0].due_at = until
    return batch


def _attempt(batch: list[Delivery]) -> dict[str, Any]:
    first = batch[0]
    try:
        if first.receiver and not first.receiver.is_active:
            return {"state": Delivery.State.SKIPPED}
        if first.channel not in SENDERS:
            webhook.send(first)
        elif not (contents := _still_due(batch)):
            return {"state": Delivery.State.SKIPPED}
        elif not first.in_digest and (later := digests.digest_due_at(first, contents[0])):
            return {"in_digest": True, "due_at": later, "attempts": 0}
        else:
            jobs.release_connection()
            SENDERS[first.channel](first, digests.combine(contents))
    except Exception as error:
        return _after_failure(first, error)
    return {"state": Delivery.State.SENT, "sent_at": timezone.now()}


def _still_due(batch: list[Delivery]) -> list[notices.Content]:
    contents, skipped = {}, []
    for delivery in batch:
        if content := notices.writers[delivery.notice](delivery.subject_id, batch[0].recipient):
            contents[content.url, content.template] = content
        else:
            skipped.append(delivery.pk)
    Delivery.objects.filter(pk__in=skipped).update(state=Delivery.State.SKIPPED)
    return list(contents.values())


def _after_failure(delivery: Delivery, error: Exception) -> dict[str, Any]:
    reason = exactjson.storable(f"{type(error).__name__}: {error}")[:1000]
    logger.warning("Could not send %s: %s", delivery, type(error).__name__)
    age = timezone.now() - delivery.created_at
    is_unconfirmed = isinstance(error, smtp.Unconfirmed)
    outcome = {"error": reason, "maybe_sent": delivery.maybe_sent or is_unconfirmed}
    if (
        isinstance(error, notices.Undeliverable)
        or delivery.notice == TEST
        or (is_unconfirmed and delivery.maybe_sent)  # The person may have two copies by now.
        or (delivery.channel != Channel.EMAIL and age > HTTP_PATIENCE)
    ):
        return outcome | {"state": Delivery.State.FAILED}
    # Pauses grow with the outage, so that a notice is late by at most a quarter of its length.
    pause = min(max(age / 4, SHORTEST_PAUSE), LONGEST_PAUSE)
    asked = timedelta(seconds=error.retry_after if isinstance(error, CallError) else 0)
    return outcome | {"due_at": timezone.now() + max(pause, asked)}


# Mail has its own job, so a slow webhook never delays it. One thread for each person keeps a digest whole.
mail_job = Sender("secondkey.mail", BY_MAIL, "recipient_id", Shares(threads=4, each=1)).job
http_job = Sender("secondkey.hooks", ~BY_MAIL, "receiver_id", Shares(threads=16, each=4)).job
JOBS = [mail_job, http_job]
