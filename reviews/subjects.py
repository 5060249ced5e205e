"""What a review is about. Each kind of review has one Subject class, and other code asks it what to do.

They are in `reviews.agent_subjects`, `workflows.subjects` and `marketplace.subject`.
"""

from collections.abc import Callable, Collection
from typing import Any, ClassVar, NamedTuple, TypeVar

from django.db.models import Model, QuerySet

from accounts.models import User
from audit.actors import Actor
from core import exactjson
from core.errors import Forbidden, Invalid
from reviews import guards
from reviews.models import Review
from reviews.models.traits import BY_KIND, Traits
from reviews.options import APPROVE, REJECT, Option
from reviews.policy.judge import Judge, Verdict
from reviews.summaries import summary_of_call
from tools import registry
from tools.destinations import Destination
from tools.registry import tool_named

S = TypeVar("S", bound="Subject")


class Progress(NamedTuple):
    """The run that a decision resumed, for a caller who waits for it."""

    row: Model
    is_running: bool
    fields: dict[str, Any]  # Added to the reply.


class Subject:
    kind: ClassVar[str]
    traits: ClassVar[Traits]

    def lock(self, subject_id: str) -> Any:
        """Called before the review is locked, so that locks are always taken in one order.

        What it returns becomes the review's `locked_subject`.
        """

    def options(self, review: Review) -> list[Option]:
        return [Option(**option) for option in review.options] if review.options else [APPROVE, REJECT]

    def disqualification(self, review: Review, person: User) -> Forbidden | None:
        """Why this person may not vote, for a reason that only this kind has."""
        return None

    def sponsors(self, review: Review) -> Collection[User] | None:
        """The people who take the requester's part: they write on it, get its messages, and can cancel it.

        None means its requester.
        """
        return None

    def receivers(self, review: Review, people: QuerySet[User]) -> QuerySet[User]:
        """Those of these people to whom it can be passed."""
        return people

    def tells_requester(self, review: Review) -> bool:
        """Whether its requester gets an email about how it ended. False if another email says so."""
        return True

    def check_answer(self, review: Review, option: Option, answer: Any) -> None:
        """Raise Invalid if a vote for this option cannot carry this answer."""
        if answer is not None:
            raise Invalid.at("answer", "Only the approval of a question carries an answer.")

    def check_edit(self, review: Review, arguments: dict[str, Any]) -> None:
        """Raise Invalid if these arguments could not be used."""

    def guard(self, review: Review) -> guards.Guard:
        return guards.over(review.agent) if review.confined else guards.NONE

    def judge(self, review: Review, judge: Judge) -> Verdict | None:
        """Judge an open call, after an edit or a change of policy."""
        return judge(review, tool_named(review.tool))

    def destination(self, review: Review) -> Destination:
        """Where the server would send the call now."""
        return registry.destination_of_tool(review.tool)

    def set_destination(self, review: Review) -> None:
        review.destination = self.destination(review).digest
        review.run_by_server = bool(review.destination) or not self.traits.is_from_agent

    def summarise(self, review: Review) -> str:
        return summary_of_call(review, tool_named(review.tool))

    def owner(self, review: Review) -> User | None:
        """The person who may not vote if the rule has `bar_owner`."""
        return review.owner

    def handle_ending(self, review: Review, actor: Actor) -> None:
        """React to a decision, a cancellation, a void approval or a settled outcome, in its transaction."""

    def deliver(self, review: Review, status: str, released: Review | None) -> None:
        """End a call whose result was held back. `released` is the result's review, or None if withheld."""
        raise NotImplementedError

    def progress(self, review: Review, reader: User) -> Progress | None:
        return None

    def context_for_notice(self, review: Review) -> Any:
        """What a notice quotes as the context that came with the request."""
        return review.context

    def page_for(self, review: Review, reader: User) -> str | None:
        """The URL to send this reader to, in place of the review's page."""
        return None

    def describe(self, review: Review, reader: User, *, revealed: bool) -> dict[str, Any] | None:
        """Extra context for the review's page.

        It names a `template` to include, or a `page` that replaces it.
        """
        return None


class AgentSubject(Subject):
    """A kind that an agent opens itself, with `proposals.propose`."""

    def work_ahead(self, review: Review) -> None:
        """Do what is slow before the transaction begins, so that no other writer waits for it."""

    def prepare(self, review: Review, guard: guards.Guard) -> Verdict:
        """Check and fill in a new review, and say what policy makes of it."""
        raise NotImplementedError

    def is_repeat(self, review: Review, earlier: Review) -> bool:
        """Whether it asks for the same thing as an earlier review with its idempotency key."""
        is_same_tool = (earlier.kind, earlier.tool) == (review.kind, review.tool)
        has_same_files = earlier.file_digests == review.file_digests
        return (
            is_same_tool and has_same_files and exactjson.same(earlier.proposed_arguments, review.arguments)
        )


_subjects: dict[str, Subject] = {}
_variants: dict[str, Subject] = {}


def register(subject: type[S]) -> type[S]:
    _subjects[subject.kind], BY_KIND[subject.kind] = subject(), subject.traits
    return subject


def register_variant(subject_type: str) -> Callable[[type[S]], type[S]]:
    """For reviews of an existing kind that have this `subject_type`. They keep its traits and lock."""

    def add(subject: type[S]) -> type[S]:
        _variants[subject_type] = subject()
        return subject

    return add


def of_kind(kind: str) -> Subject:
    return _subjects[kind]


def of(review: Review) -> Subject:
    return _variants.get(review.subject_type) or _subjects[review.kind]
