"""The OpenAI Agents SDK: each call to a tool with `needs_approval` becomes a review."""

from secondkey.openai_agents.runner import Approvals

__all__ = ["Approvals"]
