"""What a review belongs to. A higher app registers a Subject; an agent's plain call has this base one."""

from typing import Any

from accounts.models import User
from audit.actors import Actor
from reviews.models import Review
from reviews.summaries import summarise


class Subject:
    def lock(self, subject_id: str) -> None:
        """Called before the review is locked, so that locks are always taken in one order."""

    def check_edit(self, review: Review, arguments: dict[str, Any]) -> None:
        """Raise Invalid if these arguments could not be used."""

    def summarise(self, review: Review) -> str:
        return summarise(review.tool, review.arguments)

    def take_result(self, review: Review, actor: Actor) -> None:
        """The review was decided, cancelled, voided or settled. This runs in that transaction."""

    def describe(self, review: Review, reader: User) -> dict[str, Any] | None:
        """A `template` for the review's page, and what it needs."""
        return None


_subjects = {"": Subject()}


def register(subject_type: str, subject: Subject) -> None:
    _subjects[subject_type] = subject


def named(subject_type: str) -> Subject:
    return _subjects[subject_type]


def of(review: Review) -> Subject:
    return named(review.subject_type)
