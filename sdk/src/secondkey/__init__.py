"""Make an agent ask before it acts."""

from secondkey.async_client import AsyncClient
from secondkey.client import Client
from secondkey.errors import (
    AlreadyClaimed,
    APIError,
    Cancelled,
    Expired,
    NotApproved,
    OutcomeUnknown,
    Rejected,
    RunNotCompleted,
    SecondkeyError,
    StillPending,
    Stopped,
    ToolFailed,
    Unavailable,
    UnusableEdit,
)
from secondkey.gate import Gate
from secondkey.review import Execution, Feedback, Options, Review
from secondkey.run import Run, Step
from secondkey.submission import Finding, Submission

__all__ = [
    "APIError",
    "AlreadyClaimed",
    "AsyncClient",
    "Cancelled",
    "Client",
    "Execution",
    "Expired",
    "Feedback",
    "Finding",
    "Gate",
    "NotApproved",
    "Options",
    "OutcomeUnknown",
    "Rejected",
    "Review",
    "Run",
    "RunNotCompleted",
    "SecondkeyError",
    "Step",
    "StillPending",
    "Stopped",
    "Submission",
    "ToolFailed",
    "Unavailable",
    "UnusableEdit",
]
