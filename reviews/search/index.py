"""Keeping the search index current. A worker follows the audit chain, so a request writes nothing more."""

import time
from collections.abc import Sequence
from itertools import accumulate
from typing import Any
from uuid import UUID

from django.db.models import F, OuterRef, QuerySet, Subquery

from audit import chain
from audit.models import Event, Link
from core import jobs, payloads, sweep
from core.db.prepared import Prepared
from core.db.statements import insert_many
from core.db.transactions import atomic
from core.sizes import size_of
from reviews.models import Review, SearchProgress, SearchText
from reviews.search.texts import COLUMNS, search_text_of

BATCH = 500
BATCH_BYTES = 4_000_000
EVERY_SECONDS = 2
CATCH_UP_SECONDS = 0.4
CHANGE_NO_TEXT = ["review.claimed", "review.succeeded", "review.failed", "review.voted"]
STORED = ("review_id", "created_at", "text", "public_length", "is_stale")
REPLACE = "ON CONFLICT (review_id) DO UPDATE SET " + ", ".join(
    f"{name} = excluded.{name}" for name in STORED[2:]
)
LARGE = payloads.columns(Review, payloads.LARGE)


def catch_up() -> bool:
    """Index what the worker has not reached yet. Return False if that is too much to do now."""
    deadline = time.monotonic() + CATCH_UP_SECONDS
    while chain.seal_next() or index_next():
        if time.monotonic() > deadline:
            return False
    return True


def index_next() -> bool:
    """Index a batch, and say whether there may be more."""
    progress = SearchProgress.current()
    return _index_changed(progress) or _index_stale(progress) or _index_older(progress)


def _index_changed(progress: SearchProgress) -> bool:
    links = _links_after(progress.position)
    if not links:
        return False
    ids = list(dict.fromkeys(UUID(subject) for _, subject in links if subject))
    taken = _as_many_as_fit(ids)
    if len(taken) < len(ids):
        links = links[: [subject for _, subject in links].index(str(ids[len(taken)]))]
    is_saved = _save(taken, progress, position=links[-1][0])
    return not is_saved or len(taken) < len(ids) or len(links) == BATCH


@Prepared
def _links_after(position: int) -> QuerySet[Link, Any]:
    """Each has the id of the review whose text its event may have changed, or else None."""
    event = Event.objects.filter(pk=OuterRef("event_id"), subject_type="review").order_by()
    review_id = Subquery(event.exclude(type__in=CHANGE_NO_TEXT).values("subject_id"))
    return Link.objects.filter(position__gt=position).values_list("position", review_id)[:BATCH]


def _index_stale(progress: SearchProgress) -> bool:
    ids = list(SearchText.objects.filter(is_stale=True).values_list("review", flat=True)[:BATCH])
    if ids:
        _save(_as_many_as_fit(ids), progress)
    return bool(ids)


def _index_older(progress: SearchProgress) -> bool:
    """After an upgrade or a restore. The newest come first."""
    if progress.older_than is None:
        return False
    missing = Review.objects.filter(created_at__lte=progress.older_than, search_text=None)
    times = dict(missing.order_by("-created_at").values_list("pk", "created_at")[:BATCH])
    ids = _as_many_as_fit(list(times))
    is_saved = _save(ids, progress, older_than=times[ids[-1]] if ids else None)
    return bool(ids) or not is_saved


def _as_many_as_fit(ids: list[UUID]) -> list[UUID]:
    sizes = dict(Review.objects.filter(pk__in=ids).values_list("pk", size_of(*LARGE))) if ids else {}
    totals = accumulate(sizes.get(pk, 0) for pk in ids)
    return ids[: max(sum(total <= BATCH_BYTES for total in totals), 1)]


def _read(ids: Sequence[UUID]) -> list[Review]:
    reviews = Review.objects.filter(pk__in=ids)
    # Masking reads many more columns, and most reviews have no secrets.
    plain = list(reviews.filter(secret_fields=None, run_secrets=None).only(*COLUMNS))
    return plain + list(reviews.exclude(pk__in=[each.pk for each in plain]) if len(plain) < len(ids) else [])


def _save(ids: Sequence[UUID], progress: SearchProgress, **reached: Any) -> bool:
    """False if another process has written to the index since `progress` was read."""
    texts = [search_text_of(review) for review in _read(ids)]
    with atomic():
        unchanged = SearchProgress.objects.filter(pk=progress.pk, revision=progress.revision)
        if not unchanged.update(revision=F("revision") + 1, **reached):
            return False
        insert_many(SearchText, STORED, [[getattr(each, name) for name in STORED] for each in texts], REPLACE)
    progress.revision += 1
    return True


job = jobs.Job("secondkey.search", index_next, threads=1)
_hinted_at = 0.0


@sweep.register
def _hint_now_and_then() -> None:
    global _hinted_at
    if time.monotonic() - _hinted_at >= EVERY_SECONDS:
        _hinted_at = time.monotonic()
        job.hint()
