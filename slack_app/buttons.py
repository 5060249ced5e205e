"""The names of the buttons, and what each one carries back."""

from typing import NamedTuple
from uuid import UUID

from reviews import subjects
from reviews.models import Review
from reviews.options import Option

APPROVE, REJECT = "approve", "reject"
ANSWER, EDIT, EXPLAIN, SHOW, UNDO = "answer", "edit", "give_reason", "show", "undo"


class Shown(NamedTuple):
    """The version of a review that a post showed. It is a button's value, and a form's metadata."""

    review_id: UUID
    payload_hash: str
    post_id: UUID

    def __str__(self) -> str:
        return f"{self.review_id}:{self.payload_hash}:{self.post_id}"

    @classmethod
    def parse(cls, text: str) -> "Shown":
        review_id, payload_hash, post_id = text.split(":")
        return cls(UUID(review_id), payload_hash, UUID(post_id))


def options_of(review: Review) -> dict[str, Option]:
    """By `action_id`. A step can name its own options, and then one of each outcome gets the usual id."""
    options = subjects.of(review).options(review)
    usual = {}
    for outcome in (APPROVE, REJECT):
        fitting = [option for option in options if option.outcome == outcome]
        if chosen := min(
            fitting, key=lambda option: (option.value != outcome, option.needs_reason), default=None
        ):
            usual[chosen] = ANSWER if outcome == APPROVE and review.traits.is_answered else outcome
    return {usual.get(option, f"option_{index}"): option for index, option in enumerate(options)}


def option_behind(review: Review, action: str) -> Option | None:
    return options_of(review).get({EDIT: APPROVE, EXPLAIN: REJECT}.get(action, action))


def opens_a_form(action: str, option: Option) -> bool:
    return action in (ANSWER, EDIT, EXPLAIN) or option.needs_reason or option.outcome == "ask"
