"""Make an agent ask before it acts."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from secondkey.async_client import AsyncClient
    from secondkey.attachment import Attachment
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
    from secondkey.run import Run, Signal, Step
    from secondkey.submission import Finding, Submission

__all__ = [
    "APIError",
    "AlreadyClaimed",
    "AsyncClient",
    "Attachment",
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
    "Signal",
    "Step",
    "StillPending",
    "Stopped",
    "Submission",
    "ToolFailed",
    "Unavailable",
    "UnusableEdit",
]
_HOMES = ["errors", "review", "attachment", "run", "submission", "client", "async_client", "gate"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Names load when first used, so that `secondkey-hook` starts without httpx."""
        if name not in __all__:
            raise AttributeError(f"module 'secondkey' has no attribute {name!r}")
        homes = (import_module(f"secondkey.{home}") for home in _HOMES)
        return next(getattr(home, name) for home in homes if hasattr(home, name))
