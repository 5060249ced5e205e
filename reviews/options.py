"""What a reviewer can answer. One table drives the page, the API and the decision."""

from typing import Literal, NamedTuple

from reviews.models import Kind, Review


class Option(NamedTuple):
    value: str
    label: str
    outcome: Literal["approve", "reject", "ask"]  # "ask" writes to the requester, and decides nothing.
    consequence: str
    needs_reason: bool = False


APPROVE = Option("approve", "Approve", "approve", "The agent may run this once, exactly as shown.")
REJECT = Option("reject", "Reject", "reject", "Nothing runs, and the agent is told your reason.")
ANSWER = Option("approve", "Send the answer", "approve", "The agent gets it.")
DECLINE = Option("reject", "Decline", "reject", "The agent is told your reason, and gets no answer.")


def options_of(review: Review) -> list[Option]:
    if review.kind == Kind.QUESTION:
        return [ANSWER, DECLINE]
    return [Option(**option) for option in review.options] if review.options else [APPROVE, REJECT]
