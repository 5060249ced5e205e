"""Pydantic AI: a capability that sends each deferred approval, and each deferred question, to reviewers."""

from secondkey.pydantic_ai.capability import Approvals

__all__ = ["Approvals"]
