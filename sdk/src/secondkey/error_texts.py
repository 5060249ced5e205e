"""Judging an error that arrives only as text. `failures` does the same for exceptions."""

import re

LOST_OUTCOME = re.compile(
    r"""
      time(d\ ?|-)?out | deadline.exceeded
    | connection\ (was\ )?(reset|closed|aborted|lost) | econnreset | broken\ pipe | hang\ up | disconnected
    | internal\ server\ error | bad\ gateway | service\ unavailable | (http|status)(\ code)?\W{1,3}5\d\d\b
    | output\ validation\ error  # The MCP SDKs check a tool's output after it has run.
    """,
    re.IGNORECASE | re.VERBOSE,
)


def hides_outcome(error: str) -> bool:
    """Whether the action may have happened in spite of this error."""
    return bool(LOST_OUTCOME.search(error))
