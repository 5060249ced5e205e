"""What a review belongs to. Each type of subject registers a Subject; an agent's own call has the type ""."""

from typing import Any, NamedTuple

from django.db.models import Model

from accounts.models import User
from audit.actors import Actor
from reviews import guards
from reviews.models import Review
from reviews.policy.judge import Judge, Verdict
from reviews.summaries import summary_of_call
from tools import registry
from tools.destinations import Destination
from tools.registry import tool_named


class Progress(NamedTuple):
    """What a decision has set going, for a caller who waits for it."""

    row: Model
    is_running: bool
    fields: dict[str, Any]  # For the reply.


class Subject:
    def lock(self, subject_id: str) -> Any:
        """Called before the review is locked, so that locks are always taken in one order.

        What it returns becomes the review's `locked_subject`.
        """

    def check_edit(self, review: Review, arguments: dict[str, Any]) -> None:
        """Raise Invalid if these arguments could not be used."""

    def guard(self, review: Review) -> guards.Guard:
        return guards.over(review.agent) if review.confined else guards.NONE

    def judge(self, review: Review, judge: Judge) -> Verdict | None:
        """The verdict on an open call, after an edit or a change of policy."""
        return judge(review, tool_named(review.tool))

    def destination(self, review: Review) -> Destination:
        """Where the server would send the call now."""
        return registry.destination_of_tool(review.tool)

    def set_destination(self, review: Review) -> None:
        review.destination = self.destination(review).digest
        review.run_by_server = bool(review.subject_type or review.destination)

    def summarise(self, review: Review) -> str:
        return summary_of_call(review, tool_named(review.tool))

    def owner(self, review: Review) -> User | None:
        """Whom a rule's `bar_owner` keeps from voting."""
        return review.owner

    def take_result(self, review: Review, actor: Actor) -> None:
        """The review was decided, cancelled, voided or settled. This runs in that transaction."""

    def progress(self, review: Review, reader: User) -> Progress | None:
        return None

    def page_for(self, review: Review, reader: User) -> str | None:
        """Where this reader follows it, if not on the review's page."""
        return None

    def describe(self, review: Review, reader: User, *, revealed: bool) -> dict[str, Any] | None:
        """A `template` to include in the review's page, or a `page` that extends it, and what that needs."""
        return None


_subjects: dict[str, Subject] = {}


def register(subject_type: str, subject: Subject) -> None:
    _subjects[subject_type] = subject


def named(subject_type: str) -> Subject:
    return _subjects[subject_type]


def of(review: Review) -> Subject:
    return named(review.subject_type)
