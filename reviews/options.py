"""The choices that a reviewer has. The page, the API and the decision all use the same list."""

from typing import Literal, NamedTuple


class Option(NamedTuple):
    value: str
    label: str
    outcome: Literal["approve", "reject", "ask"]  # "ask" writes to the requester, and decides nothing.
    consequence: str
    needs_reason: bool = False


APPROVE = Option("approve", "Approve", "approve", "The agent may run this once, exactly as shown.")
REJECT = Option("reject", "Reject", "reject", "Nothing runs, and the agent is told your reason.")
