from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypedDict

SubmissionState = Literal[
    "pending", "approved", "changes_requested", "rejected", "expired", "withdrawn", "cancelled", "revoked"
]


class SubmissionDetails(TypedDict, total=False):
    summary: str
    description: str
    categories: list[str]
    changes: str


@dataclass(frozen=True)
class Finding:
    code: str
    severity: Literal["high", "medium", "low"]
    path: str
    message: str
    hint: str


@dataclass(frozen=True)
class Submission:
    """One version of a marketplace listing, as the server last described it. `data` has every field."""

    id: str
    slug: str
    version: int
    state: SubmissionState
    review_id: str = field(repr=False)
    url: str = field(repr=False)
    reason: str | None = field(repr=False)
    findings: list[Finding] = field(repr=False)
    data: dict[str, Any] = field(repr=False)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        findings = [
            Finding(**{name: each[name] for name in Finding.__annotations__}) for each in data["findings"]
        ]
        known: dict[str, Any] = data | {"findings": findings, "data": data}
        return cls(**{name: known[name] for name in Submission.__annotations__})
