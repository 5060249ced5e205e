"""The review of what a call returned. Its subject is the call's own review."""

from collections.abc import Collection
from typing import Any
from uuid import UUID

from accounts.models import User
from audit.actors import SYSTEM, Actor
from core import display
from core.errors import Invalid
from reviews import access, subjects
from reviews.masking import for_people
from reviews.models import Execution, Kind, Review, State
from reviews.models.traits import Traits
from reviews.options import Option
from reviews.services import claims, locking

RELEASE = Option("approve", "Release", "approve", "The caller gets it exactly as shown.")
WITHHOLD = Option("reject", "Withhold", "reject", "The caller is told only that it was withheld.")


@subjects.register
class ResultSubject(subjects.Subject):
    kind = Kind.RESULT
    traits = Traits(
        is_hidden_from_requester=True,
        needs_its_page=True,
        headline="Result to release",
        reason_reader="",
        offers_usual_reasons=False,
        ending_labels={State.APPROVED: "Released", State.REJECTED: "Withheld", State.CANCELLED: "Withheld"},
        on_expiry="it was withheld",
        deeds={
            "review.created": "held this back",
            "review.voted": "voted to release it",
            "review.approved": "released it",
            "review.rejected": "withheld it",
        },
        hidden_events=("review.claimed", "review.succeeded"),
    )

    def lock(self, subject_id: str) -> Review:
        return locking.lock(UUID(subject_id), None)

    def options(self, review: Review) -> list[Option]:
        return [RELEASE, WITHHOLD]

    def sponsors(self, review: Review) -> Collection[User]:
        return []

    def tells_requester(self, review: Review) -> bool:
        """The reason for withholding a result could quote it."""
        return False

    def check_edit(self, review: Review, arguments: dict[str, Any]) -> None:
        [key] = review.arguments
        if list(arguments) != [key] or (key == "error" and not isinstance(arguments[key], str)):
            raise Invalid.at("arguments", f'Keep "{key}" as the only field, and change what it holds.')

    def summarise(self, review: Review) -> str:
        """Notices and lists show this, so it says nothing of the result."""
        [key] = review.arguments
        return display.one_line(f"The {key} of {_call_of(review).summary}", 200)

    def handle_ending(self, review: Review, actor: Actor) -> None:
        call, is_released = review.locked_subject, review.state == State.APPROVED
        if is_released:
            claims.claim_and_finish(review, Execution.SUCCEEDED, None, actor=SYSTEM)
        if call.execution in claims.OPEN:  # A person may have settled it after a restore.
            status = Execution.FAILED if "error" in review.arguments else Execution.SUCCEEDED
            subjects.of(call).deliver(call, status, review if is_released else None)

    def describe(self, review: Review, reader: User, *, revealed: bool) -> dict[str, Any]:
        call = _call_of(review)
        return {
            "page": "reviews/result.html",
            "template": "reviews/result_call.html",
            "call": call if revealed else for_people(call),
            "can_open_call": access.may_see(call, reader),
        }


def _call_of(review: Review) -> Review:
    return review.locked_subject or Review.objects.get(pk=review.subject_id)
