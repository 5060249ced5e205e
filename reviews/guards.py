"""Limits that stand before policy, on an agent or a workflow that was installed from elsewhere.

The app that installs them registers how their guard is found. All others get one that objects to nothing.
"""

from collections.abc import Callable
from typing import Any

from core.errors import Conflict


class Guard:
    confines = False

    def halt(self) -> Conflict | None:
        """Why it may do nothing at all now."""
        return None

    def objection(self, tool: str, arguments: dict[str, Any]) -> str:
        """Why it may never make this call."""
        return ""

    def check_callback(self, url: str) -> None:
        """Raises Forbidden if the server must not call this URL for it."""

    def check_workflow(self, name: str) -> None:
        """Raises Forbidden if it may not start this workflow."""

    def check_running(self) -> None:
        if refusal := self.halt():
            raise refusal

    def refusal(self, tool: str, arguments: dict[str, Any]) -> Conflict | None:
        """For the last moment before a call, when its manifest may be another than it was approved under."""
        objection = self.objection(tool, arguments)
        return self.halt() or (Conflict(objection, code="undeclared") if objection else None)


NONE = Guard()
Finder = Callable[[Any, bool], Guard]
_find: Finder


def register(finder: Finder) -> Finder:
    global _find
    _find = finder
    return finder


def over(holder: Any, *, lock: bool = False) -> Guard:
    """For an agent or a workflow's version. With `lock`, no halt can begin until the transaction ends."""
    return _find(holder, lock) if holder and holder.is_installed else NONE
