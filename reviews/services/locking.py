"""Locking a review.

Taking the lock first applies the current policy and tool, and then any deadline. So both take effect even if
the sweep is not running.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from accounts.models import Caller
from core import jobs, snapshot, sweep
from core.db.transactions import atomic, memo_scope
from reviews import access, rows, subjects
from reviews.models import Execution, Review
from reviews.policy import versions
from reviews.policy.judge import judging_digest
from reviews.services import deadlines, rejudging
from tools import registry


@contextmanager
def locked(review_id: UUID, *, seen_by: Caller | None) -> Iterator[Review]:
    """Open a transaction with the review locked and up to date. `seen_by` is None for the server itself."""
    while True:
        with atomic():
            review = lock(review_id, seen_by)
            # Commit an update on its own. The caller often raises next, which would roll it back.
            if not bring_up_to_date(review):
                yield review
                return


def bring_up_to_date(review: Review) -> bool:
    """Apply policy changes and deadlines to a locked review. Return whether there were any."""
    was_outdated = rejudging.is_outdated(review)
    if was_outdated:
        rejudging.apply(review)
    was_overdue = review.is_overdue
    if was_overdue:
        deadlines.apply_deadline(review)
    return was_outdated or was_overdue


def current(review_id: UUID, *, seen_by: Caller, just_saved: Review | None = None) -> Review:
    """The review as it stands now. It takes a lock only if the review is out of date."""
    review = just_saved or rows.review.first(review_id)
    if review is None or not access.may_see(review, seen_by):
        raise access.no_such_review()
    return up_to_date(review)


def read_again(review: Review, *, seen_by: Caller) -> Review:
    """After its transaction has ended. One that has its final outcome cannot have changed since."""
    if review.execution not in (Execution.SUCCEEDED, Execution.FAILED, Execution.VOID):
        return current(review.pk, seen_by=seen_by)
    review.locked_subject = None
    return review


def up_to_date(review: Review) -> Review:
    return update(review.pk) if is_out_of_date(review) else review


def is_out_of_date(review: Review) -> bool:
    return review.is_overdue or rejudging.is_outdated(review)


def update(review_id: UUID) -> Review:
    with locked(review_id, seen_by=None) as review:
        return review


def lock(review_id: UUID, caller: Caller | None) -> Review:
    """Lock its subject and then the review, in the caller's transaction."""
    found = rows.lock_unless_it_has_a_subject.first(review_id)
    if found is None:
        raise access.no_such_review()
    kind, subject_id, is_locked = found
    subject = subjects.of_kind(kind).lock(subject_id)
    if not is_locked:
        rows.lock.one(review_id)
    review: Any = rows.after_locking.one(review_id)
    snapshot.use_generation(review.generation)
    review.locked_subject = subject
    if caller and not access.may_see(review, caller):
        raise access.no_such_review()
    return review


@sweep.register
def _apply_deadlines() -> None:
    sweep.each(list(Review.objects.overdue().order_by("due_at").values_list("pk", flat=True)), update)


class _Rejudging:
    """Judges all open calls once after each change, so that inboxes and waiting agents learn of it."""

    def __init__(self) -> None:
        self.generation: int | None = None
        self.terms: object = None

    def is_due(self) -> bool:
        return snapshot.generation() != self.generation

    def run(self) -> bool:
        with memo_scope():
            generation, terms = snapshot.generation(), (versions.current().version, registry.all_terms())
            # Most changes, such as a person signing in, concern no call.
            outdated = _outdated_calls() if terms != self.terms else []
        sweep.each(outdated, update)
        self.generation, self.terms = generation, terms
        return False


def _outdated_calls() -> list[UUID]:
    calls = list(Review.objects.open_calls().values_list("pk", "tool", "judged_under"))
    digests = {tool: judging_digest(tool) for tool in {tool for _, tool, _ in calls}}
    return [pk for pk, tool, judged_under in calls if judged_under != digests[tool]]


_rejudging = _Rejudging()
job = jobs.Job("secondkey.rejudging", _rejudging.run, threads=1)


@sweep.register
def _look_for_a_change() -> None:
    if _rejudging.is_due():
        job.hint()
