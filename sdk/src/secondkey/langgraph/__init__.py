"""LangGraph and LangChain: a graph's interrupts become reviews, and decisions resume it."""

from secondkey.langgraph.nodes import approved
from secondkey.langgraph.runner import Approvals

__all__ = ["Approvals", "approved"]
