"""Erasing one customer: the content of every ended review and run that holds a text."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import UUID

from django.contrib.sessions.models import Session
from django.db.models import Model, QuerySet
from django.utils import timezone

from attachments import removal
from attachments.models import Attachment, Mention
from audit import trail
from audit.actors import Actor
from audit.models import Event
from core import stand_ins
from core.api.routing import UUID_PATTERN
from core.db.transactions import atomic
from marketplace.models import Listing, Report, Submission
from notifications import mailfiles
from notifications.models import Delivery
from operations import retention
from operations.erasure import finding
from operations.erasure.matching import Matcher, text_of_mail
from operations.models import Pulse
from reviews.models import Grant, Review, Stop
from workflows.engine.gates import SUBJECT_TYPE
from workflows.models import Run

ERASED = "(erased)"
# Text that belongs to no review or run. The row stays, and the column is replaced.
LOOSE: list[tuple[type[Model], tuple[str, ...]]] = [
    (Grant, ("run_id", "node_id")),
    (Stop, ("reason",)),
    (Delivery, ("error",)),
    (Listing, ("quarantine_reason",)),
    (Submission, ("reason",)),
    (Report, ("reason",)),
]


@dataclass
class Erasure:
    """What was erased, or would be, and what still holds the text."""

    reviews: list[UUID] = field(default_factory=list)
    runs: list[UUID] = field(default_factory=list)
    files: int = 0
    mails: int = 0
    observations: int = 0
    other_texts: int = 0
    left_reviews: list[Review] = field(default_factory=list)
    left_runs: list[Run] = field(default_factory=list)
    fixed_events: list[int] = field(default_factory=list)
    set_up: list[Model] = field(default_factory=list)


def erase(text: str, *, actor: Actor, dry_run: bool = False) -> Erasure:
    """Each run and each review has a transaction of its own. After a crash, erase again."""
    matcher = Matcher(text)
    found = finding.find(matcher)
    erasure = Erasure(fixed_events=found.fixed_events, set_up=list(finding.in_set_up(matcher)))
    erasure.files = sum(not Mention.objects.filter(attachment=pk).exists() for pk in found.files)
    # Mail goes first. Once a review is empty, a second try could not tell that a mail about it should go.
    mails = list(_mails(matcher, found))
    for mail in [] if dry_run else mails:
        mail.unlink(missing_ok=True)
    for run_id in sorted(found.runs):
        _erase_run(run_id, matcher, erasure, actor=actor, dry_run=dry_run)
    for review_id in sorted(found.reviews - set(erasure.reviews)):
        _erase_review(review_id, matcher, erasure, actor=actor, dry_run=dry_run)
    loose = list(_loose(matcher))
    erasure.mails, erasure.other_texts = len(mails), len(loose) + len(found.other_events)
    erasure.observations = len(found.observations)
    if not dry_run:
        for start in range(0, erasure.observations, retention.BATCH):
            retention.delete_observations(found.observations[start : start + retention.BATCH])
        _remove_files(found.files)
        _forget_searches(matcher)
        _finish(erasure, loose, found.other_events, actor=actor)
    return erasure


@atomic()
def _erase_run(run_id: UUID, matcher: Matcher, erasure: Erasure, *, actor: Actor, dry_run: bool) -> None:
    run = Run.objects.select_for_update(no_key=True).get(pk=run_id)
    if not retention.ended_runs().contains(run):
        erasure.left_runs.append(run)
        return
    erasure.runs.append(run_id)
    for review_id in _reviews_of(run_id):
        _erase_review(review_id, matcher, erasure, actor=actor, dry_run=dry_run)
    if not dry_run:
        retention.strip_runs([run_id])
        for each in Run.objects.filter(root_id=run_id):
            _close(each, "run.erased", matcher, actor)


def _reviews_of(root_id: UUID) -> list[UUID]:
    """They hold copies of its data, if not the text itself."""
    run_ids = [str(pk) for pk in Run.objects.filter(root_id=root_id).values_list("pk", flat=True)]
    reviews = Review.objects.filter(run_id__in=run_ids, subject_type=SUBJECT_TYPE)
    ids = list(reviews.order_by("pk").values_list("pk", flat=True))
    return [*ids, *sorted(finding.results_of(ids))]


@atomic()
def _erase_review(
    review_id: UUID, matcher: Matcher, erasure: Erasure, *, actor: Actor, dry_run: bool
) -> None:
    review = Review.objects.for_listing().select_for_update(no_key=True).get(pk=review_id)
    if not retention.ended_reviews().contains(review):
        erasure.left_reviews += [] if review in erasure.left_reviews else [review]
        return
    erasure.reviews.append(review_id)
    if not dry_run:
        retention.strip_reviews([review_id])
        _close(review, "review.erased", matcher, actor)


def _close(row: Review | Run, event: str, matcher: Matcher, actor: Actor) -> None:
    """Remove what retention would have kept, and record the erasure."""
    labels = set(finding.LABELS[type(row)])
    if getattr(row, "subject_type", "") == SUBJECT_TYPE:
        labels -= {"run_id", "node_id"}  # The server chose them, and finds its step by them.
    held = {name: value for name in labels if matcher.in_value(value := getattr(row, name))}
    if held:
        type(row).objects.filter(pk=row.pk).update(**{name: _in_place_of(name, held[name]) for name in held})
    notices = Delivery.objects.filter(subject_id=str(row.pk))
    notices.filter(pk__in=list(finding.holding(matcher, notices, ["url"]))).delete()
    trail.record_removal(event, row, of=Event.objects.about(row), actor=actor)


def _in_place_of(column: str, value: Any) -> str | None:
    if column in ("idempotency_key", "run_id"):
        return stand_ins.of(value)
    return ERASED if isinstance(value, str) else None


def _mails(matcher: Matcher, found: finding.Found) -> Iterator[Path]:
    """Those that hold the text, or that link to something that does: they quote a part of it."""
    ids: set[Any] = found.reviews | found.runs | {each for run in found.runs for each in _reviews_of(run)}
    for file in mailfiles.saved():
        text = text_of_mail(file.read_bytes())
        if matcher.in_text(text) or ids & set(map(UUID, re.findall(UUID_PATTERN, text))):
            yield file


def _loose(matcher: Matcher) -> Iterator[tuple[QuerySet[Any], str]]:
    for model, columns in LOOSE:
        for column in columns:
            rows = model._default_manager.exclude(**{column: ""})
            yield from ((rows.filter(pk=pk), column) for pk in finding.holding(matcher, rows, [column]))


def _remove_files(ids: Iterable[UUID]) -> None:
    """A file stays if something open still names it."""
    for file_id in ids:
        Attachment.objects.filter(pk=file_id).update(remove_at=timezone.now())
    while removal.remove_next():
        pass


def _forget_searches(matcher: Matcher) -> None:
    """A session remembers what its person last searched for."""
    for session in Session.objects.iterator():
        data = session.get_decoded()
        kept = {
            key: value
            for key, value in data.items()
            if key.startswith("_") or not matcher.in_text(str(value))
        }
        if kept != data:
            Session.objects.filter(pk=session.pk).update(session_data=Session.objects.encode(kept))


@atomic()
def _finish(
    erasure: Erasure, loose: list[tuple[QuerySet[Any], str]], events: list[int], *, actor: Actor
) -> None:
    for row, column in loose:
        # A grant must not come to cover another run. It ends instead.
        if row.model is Grant:
            row.filter(revoked_at=None, expires_at__gt=timezone.now()).update(revoked_at=timezone.now())
        row.update(**{column: ERASED})
    trail.record_removal(
        "erasure.applied",
        Pulse(name="erasure"),
        of=Event.objects.filter(pk__in=events),
        actor=actor,
        reviews=len(erasure.reviews),
        runs=len(erasure.runs),
        observations=erasure.observations or None,
        left_reviews=[str(each.pk) for each in erasure.left_reviews] or None,
        left_runs=[str(each.pk) for each in erasure.left_runs] or None,
    )
