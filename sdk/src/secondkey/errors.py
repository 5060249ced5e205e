from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from secondkey.review import Review
    from secondkey.run import Run


class SecondkeyError(Exception):
    """When a gated call raises one of these, this process did not run the action."""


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


class NotApproved(SecondkeyError):
    """There is no approval to use. The text of the exception is fit to show a model."""

    def __init__(self, review: "Review") -> None:
        super().__init__(review)
        self.review = review
        self.feedback = review.feedback

    def __str__(self) -> str:
        return self.feedback.message


class Rejected(NotApproved):
    pass


class Expired(NotApproved):
    """Nobody decided in time, or the approval was not used in time."""


class Cancelled(NotApproved):
    pass


class StillPending(NotApproved):
    """The wait ended before a decision came."""


class AlreadyClaimed(NotApproved):
    """The approval was used before. `review.execution` says what came of it."""

    def __str__(self) -> str:
        state = self.review.execution.state
        return f"The call to {self.review.tool} was started before ({state}), so it was not run again."


class Stopped(APIError):
    """The stop switch is on. An approval stays usable, within its lifetime, once that is lifted."""


class ToolFailed(Exception):
    """The server made the approved call, which failed, or has no known outcome yet."""

    def __init__(self, review: "Review") -> None:
        super().__init__(review)
        self.review = review

    def __str__(self) -> str:
        execution = self.review.execution
        return (
            f"The server's call to {self.review.tool} is on record as {execution.state}: {execution.result}"
        )


class UnusableEdit(SecondkeyError):
    """A reviewer's edit does not fit the function."""


class RunNotCompleted(SecondkeyError):
    def __init__(self, run: "Run") -> None:
        super().__init__(run)
        self.run = run

    def __str__(self) -> str:
        return f"The run of {self.run.workflow} is {self.run.state}. {self.run.error or ''}".strip()


class OutcomeUnknown(Exception):
    """Raise this from an action that cannot tell whether it took effect. A person then checks."""
