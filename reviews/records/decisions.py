"""Decisions as a data set: a review a line, as the API gives it, with no secret anywhere in it."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.db.models import prefetch_related_objects

from accounts.models import User
from audit import export
from audit.models import Event
from core.periods import Period
from reviews.api.serializers import represent
from reviews.models import Review, State
from reviews.models.traits import kinds_where
from tools import secrets

BATCH, BATCH_BYTES = 200, 4_000_000
LEFT_OUT = ("checkpoint", "callback_url", "feedback", "revision")
# A page shows an argument that repeats a secret. An export leaves the server, so it does not.
SCRUBBED = (
    "summary",
    "arguments",
    "original_arguments",
    "answer",
    "reason",
    "rule_reason",
    "rule_error",
    "messages",
    "instructions",
    "reasoning",
    "context",
    "metadata",
    "transcript",
)


def lines(period: Period, reader: User) -> Iterator[str]:
    """Those that were decided in the period, in the order in which they were proposed."""
    hidden = kinds_where(lambda kind: kind.is_hidden_from_requester)  # A requester may be exporting.
    decided = period.narrow(
        Review.objects.exclude(state=State.PENDING).exclude(kind__in=hidden), "decided_at"
    )
    for ids in _batches(decided):
        reviews = list(Review.objects.filter(pk__in=ids).order_by("created_at", "pk"))
        yield from (export.json_line(each) for each in described(reviews, reader))


def described(reviews: Sequence[Review], reader: User) -> list[dict[str, Any]]:
    prefetch_related_objects([each for each in reviews if each.secret_fields and each.was_edited], "edits")
    created = Event.objects.filter(type="review.created", subject_id__in=[str(each.pk) for each in reviews])
    recorded = dict(created.order_by().values_list("subject_id", "data"))
    shown = represent(reviews, reader)
    for review, data in zip(reviews, shown, strict=True):
        for name in LEFT_OUT:
            del data[name]
        data["policy_version"] = recorded.get(data["id"], {}).get("policy_version")
        scrub = scrubber_of(review).scrub
        data.update({name: scrub(data[name]) for name in SCRUBBED})
        for part, name in [(data["execution"], "result"), *((each, "reason") for each in data["votes"])]:
            part[name] = scrub(part[name])
    return shown


def scrubber_of(review: Review) -> secrets.Scrubber:
    """Also for the secrets of the versions between its first and its last, and those among its facts."""
    fields, values = review.secret_fields or [], review.secrets
    if fields:
        edits = [edit.arguments for edit in review.edits.all()] if review.was_edited else []
        values |= secrets.values_in([*edits, {"facts": review.facts}], fields)
    return secrets.Scrubber(values)


def _batches(reviews: Any) -> Iterator[list[Any]]:
    batch, room = [], BATCH_BYTES
    for pk, size in reviews.with_size().order_by("created_at", "pk").values_list("pk", "size").iterator(2000):
        batch.append(pk)
        room -= size
        if room <= 0 or len(batch) == BATCH:
            yield batch
            batch, room = [], BATCH_BYTES
    if batch:
        yield batch
