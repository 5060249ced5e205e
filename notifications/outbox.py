"""Notices are rows, written with the change that they announce and sent after it commits."""

import logging
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from django.db import models, transaction
from django.utils import timezone

from accounts.models import User
from core import exactjson, jobs, sweep
from notifications import notices
from notifications.channels import email
from notifications.models import Delivery

logger = logging.getLogger(__name__)

CHANNELS = {"email": email.send}
LEASE = timedelta(minutes=1)
SHORTEST_PAUSE = timedelta(seconds=2)
LONGEST_PAUSE = timedelta(minutes=10)


def notify(notice: str, subject: models.Model, people: Iterable[User | None], *, once: bool = False) -> None:
    """With `once`, whoever has had this notice, or is about to, does not get it again."""
    reachable = {person for person in people if person and person.is_active and person.email}
    if once and reachable:
        earlier = Delivery.objects.filter(notice=notice, subject_id=str(subject.pk))
        told = set(earlier.exclude(state=Delivery.State.SKIPPED).values_list("recipient", flat=True))
        reachable = {person for person in reachable if person.pk not in told}
    if reachable:
        Delivery.objects.bulk_create(
            Delivery(notice=notice, subject_id=str(subject.pk), recipient=person) for person in reachable
        )
        job.hint()


def retry(deliveries: models.QuerySet[Delivery]) -> int:
    job.hint()
    failed = deliveries.filter(state=Delivery.State.FAILED)
    return failed.update(state=Delivery.State.PENDING, due_at=timezone.now())


def deliver_next() -> bool:
    delivery = _lease_next()
    if delivery is None:
        return False
    # If the lease ran out meanwhile, the row belongs to a later attempt.
    Delivery.objects.filter(pk=delivery.pk, attempts=delivery.attempts).update(**_attempt(delivery))
    return True


def _due() -> models.QuerySet[Delivery]:
    return Delivery.objects.filter(state=Delivery.State.PENDING, due_at__lte=timezone.now())


@transaction.atomic
def _lease_next() -> Delivery | None:
    # A worker that dies while sending leaves the row due again when the lease ends.
    delivery = _due().select_for_update(skip_locked=True).order_by("due_at").first()
    if delivery:
        delivery.attempts += 1
        delivery.due_at = timezone.now() + LEASE
        delivery.save(update_fields=["attempts", "due_at"])
    return delivery


def _attempt(delivery: Delivery) -> dict[str, Any]:
    try:
        content = notices.writers[delivery.notice](delivery.subject_id, delivery.recipient)
        if content is None:
            return {"state": Delivery.State.SKIPPED}
        jobs.release_connection()
        CHANNELS[delivery.channel](delivery, content)
    except Exception as error:
        reason = exactjson.storable(f"{type(error).__name__}: {error}")[:1000]
        logger.warning("Could not send %s (attempt %d): %s", delivery, delivery.attempts, reason)
        if isinstance(error, notices.Undeliverable):
            return {"state": Delivery.State.FAILED, "error": reason}
        # Pauses grow with the outage, so that mail is late by at most a quarter of its length.
        now = timezone.now()
        pause = min(max((now - delivery.created_at) / 4, SHORTEST_PAUSE), LONGEST_PAUSE)
        return {"due_at": now + pause, "error": reason}
    return {"state": Delivery.State.SENT, "sent_at": timezone.now()}


job = jobs.Job("secondkey.deliver", deliver_next, threads=2)


@sweep.register
def _look_for_due_deliveries() -> None:
    if _due().exists():
        job.hint()
