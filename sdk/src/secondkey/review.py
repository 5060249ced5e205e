from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypedDict

from secondkey import values
from secondkey.attachment import Attachment
from secondkey.base import SecondkeyError

State = Literal["pending", "approved", "rejected", "expired", "cancelled"]
Status = Literal["succeeded", "failed", "unknown"]
VoidReason = Literal["not_claimed", "policy_changed", "tool_changed", "facts_changed"]


class Message(TypedDict):
    role: str
    text: str


class Options(TypedDict, total=False):
    """What a proposal may carry besides its tool and arguments."""

    instructions: str
    reasoning: str
    context: Any
    on_behalf_of: str
    run_id: str
    node_id: str
    editable: bool
    edit_schema: dict[str, Any]
    timeout_seconds: int
    idempotency_key: str
    checkpoint: Any
    callback_url: str
    attachments: Sequence[Attachment | str]
    transcript: (
        Sequence[Message] | int
    )  # An adapter takes a number, and sends that many of the last messages.


@dataclass(frozen=True)
class Feedback:
    code: str
    message: str
    retryable: bool
    changes: list[dict[str, Any]]


@dataclass(frozen=True)
class Execution:
    state: Literal["unclaimed", "claimed", "succeeded", "failed", "unknown", "void"]
    by: Literal["agent", "server"]
    result: Any
    claimed_by_you: bool
    void_reason: VoidReason | None = None


@dataclass(frozen=True)
class Review:
    """A review as the server last described it. `data` has every field, with decimals as `Decimal`."""

    id: str
    state: State
    tool: str
    summary: str = field(repr=False)
    revision: int = field(repr=False)
    url: str = field(repr=False)
    arguments: dict[str, Any] = field(repr=False)
    original_arguments: dict[str, Any] = field(repr=False)
    was_edited: bool = field(repr=False)
    payload_hash: str = field(repr=False)
    reason: str | None = field(repr=False)
    decided_by: str | None = field(repr=False)
    answer: Any = field(repr=False)
    checkpoint: Any = field(repr=False)
    messages: list[dict[str, Any]] = field(repr=False)
    feedback: Feedback = field(repr=False)
    execution: Execution = field(repr=False)
    data: dict[str, Any] = field(repr=False)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        plain = values.plain(data)
        feedback, execution = plain["feedback"], plain["execution"]
        plain["feedback"] = Feedback(**{name: feedback[name] for name in Feedback.__annotations__})
        is_void = (plain["state"], execution["state"]) == ("approved", "void")
        plain["execution"] = Execution(
            execution["state"],
            execution["by"],
            execution["result"],
            execution.get("claimed_by_you") is True,
            # An older server gives no reason, and has only this one.
            execution.get("void_reason") or ("not_claimed" if is_void else None),
        )
        return cls(**{name: plain[name] for name in Review.__annotations__ if name != "data"}, data=data)

    @property
    def void_reason(self) -> VoidReason | None:
        """Why its approval can no longer be used. None unless it was approved and is now void."""
        return self.execution.void_reason

    @property
    def attachments(self) -> list[Attachment]:
        return [Attachment.from_json(each) for each in self.data.get("attachments") or []]

    @property
    def transcript(self) -> list[Message]:
        return self.data.get("transcript") or []

    @property
    def run_state(self) -> str | None:
        """After `decide(..., wait=)` on a workflow's review: the state of its outermost run."""
        return self.data.get("run_state")

    def raise_unless_approved(self) -> Self:
        if self.state == "approved" and self.execution.state != "void":
            return self
        refusals = {"pending": StillPending, "rejected": Rejected, "cancelled": Cancelled}
        raise refusals.get(self.state, Expired)(self)


class NotApproved(SecondkeyError):
    """There is no approval to use. The text of the exception is fit to show a model."""

    def __init__(self, review: Review) -> None:
        super().__init__(review)
        self.review = review
        self.feedback = review.feedback

    def __str__(self) -> str:
        return self.feedback.message


class Rejected(NotApproved):
    pass


class Expired(NotApproved):
    """Nobody decided in time, or the approval is void. `review.void_reason` says why."""


class Cancelled(NotApproved):
    pass


class StillPending(NotApproved):
    """The wait ended before a decision came."""


class AlreadyClaimed(NotApproved):
    """The approval was used before. `review.execution` says what came of it."""

    def __str__(self) -> str:
        state = self.review.execution.state
        return f"The call to {self.review.tool} was started before ({state}), so it was not run again."


def id_of(review: Review | str) -> str:
    return review if isinstance(review, str) else review.id
