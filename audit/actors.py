from typing import NamedTuple


class Actor(NamedTuple):
    """Who did something, as plain values, so that the record outlives renames and removals."""

    kind: str
    name: str
    id: str = ""


SYSTEM = Actor("system", "secondkey")
COMMAND_LINE = Actor("command", "command line")
