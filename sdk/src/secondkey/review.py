from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypedDict

from secondkey import errors, values

State = Literal["pending", "approved", "rejected", "expired", "cancelled"]
Status = Literal["succeeded", "failed", "unknown"]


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
        plain["execution"] = Execution(
            execution["state"], execution["by"], execution["result"], execution.get("claimed_by_you") is True
        )
        return cls(**{name: plain[name] for name in Review.__annotations__ if name != "data"}, data=data)

    def raise_unless_approved(self) -> Self:
        if self.state == "approved" and self.execution.state != "void":
            return self
        refusals = {
            "pending": errors.StillPending,
            "rejected": errors.Rejected,
            "cancelled": errors.Cancelled,
        }
        raise refusals.get(self.state, errors.Expired)(self)


def id_of(review: Review | str) -> str:
    return review if isinstance(review, str) else review.id
