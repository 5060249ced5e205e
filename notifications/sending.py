"""Sending what is due in the outbox, with retries."""

import logging
from datetime import timedelta
from functools import partial
from typing import Any

from django.db.models import F, Q, QuerySet
from django.utils import timezone

from core import exactjson, jobs, sweep
from core.db.transactions import atomic
from notifications import digests, notices
from notifications.channels import chat, email, webhook
from notifications.models import Channel, Delivery

logger = logging.getLogger(__name__)

WORDED: dict[str, Any] = {
    Channel.EMAIL: email.send,
    Channel.SLACK: chat.to_slack,
    Channel.TEAMS: chat.to_teams,
}
BY_MAIL = Q(channel=Channel.EMAIL)
LEASE = timedelta(minutes=1)
SHORTEST_PAUSE = timedelta(seconds=2)
LONGEST_PAUSE = timedelta(minutes=10)
HTTP_PATIENCE = timedelta(days=3)


def deliver_next(lane: Q) -> bool:
    batch = _lease_next(lane)
    if batch:
        first = batch[0]
        # If the lease ran out meanwhile, the rows belong to a later attempt.
        leased = Delivery.objects.filter(pk__in=[each.pk for each in batch], due_at=first.due_at)
        outcome = _attempt(batch)
        leased.filter(state=Delivery.State.PENDING).update(**outcome)
    return bool(batch)


def _due() -> QuerySet[Delivery]:
    return Delivery.objects.filter(state=Delivery.State.PENDING, due_at__lte=timezone.now())


@atomic()
def _lease_next(lane: Q) -> list[Delivery]:
    """One delivery, or all of one digest. If the worker dies, they are due again when the lease ends."""
    due = _due().filter(lane).select_for_update(skip_locked=True).order_by("due_at", "created_at")
    first = due.first()
    if first is None:
        return []
    batch = (
        list(digests.sharing(first, due).filter(in_digest=True)[: digests.MAX_ITEMS])
        if first.in_digest
        else [first]
    )
    until = timezone.now() + LEASE
    Delivery.objects.filter(pk__in=[each.pk for each in batch]).update(
        attempts=F("attempts") + 1, due_at=until
    )
    batch[0].due_at = until
    return batch


def _attempt(batch: list[Delivery]) -> dict[str, Any]:
    first = batch[0]
    try:
        if first.receiver and not first.receiver.is_active:
            return {"state": Delivery.State.SKIPPED}
        if first.channel not in WORDED:
            webhook.send(first)
        elif not (contents := _still_due(batch)):
            return {"state": Delivery.State.SKIPPED}
        elif not first.in_digest and (later := digests.put_off(first, contents[0])):
            return {"in_digest": True, "due_at": later, "attempts": 0}
        else:
            jobs.release_connection()
            WORDED[first.channel](first, digests.combine(contents))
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
    if isinstance(error, notices.Undeliverable) or (
        delivery.channel != Channel.EMAIL and age > HTTP_PATIENCE
    ):
        return {"state": Delivery.State.FAILED, "error": reason}
    # Pauses grow with the outage, so that a notice is late by at most a quarter of its length.
    return {"due_at": timezone.now() + min(max(age / 4, SHORTEST_PAUSE), LONGEST_PAUSE), "error": reason}


# Apart, so that someone's slow webhook never delays mail. One mail thread keeps a digest in one piece.
mail_job = jobs.Job("secondkey.mail", partial(deliver_next, BY_MAIL), threads=1)
http_job = jobs.Job("secondkey.hooks", partial(deliver_next, ~BY_MAIL), threads=4)
JOBS = [mail_job, http_job]


@sweep.register
def _look_for_due_deliveries() -> None:
    for job, lane in zip(JOBS, [BY_MAIL, ~BY_MAIL], strict=True):
        if _due().filter(lane).exists():
            job.hint()
