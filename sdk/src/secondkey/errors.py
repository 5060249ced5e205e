"""Every exception of the SDK. Those that a review or a run raises itself are defined beside it."""

from typing import Any

from secondkey.base import SecondkeyError
from secondkey.review import AlreadyClaimed, Cancelled, Expired, NotApproved, Rejected, Review, StillPending
from secondkey.run import RunNotCompleted

__all__ = [
    "APIError",
    "AlreadyClaimed",
    "Cancelled",
    "Expired",
    "NotApproved",
    "OutcomeUnknown",
    "Rejected",
    "RunNotCompleted",
    "SecondkeyError",
    "StillPending",
    "Stopped",
    "ToolFailed",
    "Unavailable",
    "UnusableEdit",
]


class Unavailable(SecondkeyError):
    """The server gave no usable answer for as long as the client kept trying."""


class APIError(SecondkeyError):
    """The server refused a request."""

    def __init__(self, status: int, problem: dict[str, Any]) -> None:
        super().__init__(status, problem)
        self.status = status
        self.problem = problem
        self.code: str = problem.get("code", "")

    def __str__(self) -> str:
        return f"{self.problem.get('detail', 'The request was refused.')} ({self.status} {self.code})"


class Stopped(APIError):
    """The stop switch is on. An approval stays usable, within its lifetime, once that is lifted."""


class ToolFailed(Exception):
    """The server made the approved call, which failed, or has no known outcome yet."""

    def __init__(self, review: Review) -> None:
        super().__init__(review)
        self.review = review

    def __str__(self) -> str:
        execution = self.review.execution
        return (
            f"The server's call to {self.review.tool} is on record as {execution.state}: {execution.result}"
        )


class UnusableEdit(SecondkeyError):
    """A reviewer's edit does not fit the function."""


class OutcomeUnknown(Exception):
    """Raise this from an action that cannot tell whether it took effect. A person then checks."""
