"""A guard limits an agent or a workflow that was installed from the marketplace.

It is asked before policy is. The marketplace registers the function that finds a guard. Everything else gets
`NONE`, which refuses nothing.
"""

from collections.abc import Callable
from typing import Any

from core.errors import Conflict


class Guard:
    confines = False

    @property
    def origin(self) -> str:
        """Which version of which listing this is, as "3 of refund-helper"."""
        return ""

    def halt(self) -> Conflict | None:
        """Return an error if the agent or workflow may do nothing at the moment."""
        return None

    def objection(self, tool: str, arguments: dict[str, Any]) -> str:
        """Return why this call is not allowed, or "" if it is."""
        return ""

    def check_callback(self, url: str) -> None:
        """Raises Forbidden if the server must not call this URL for it."""

    def check_workflow(self, name: str) -> None:
        """Raises Forbidden if it may not start this workflow."""

    def check_running(self) -> None:
        if refusal := self.halt():
            raise refusal

    def refusal(self, tool: str, arguments: dict[str, Any]) -> Conflict | None:
        """Check again just before a call, because the manifest may have changed since the approval."""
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
    """Return the guard of an agent or of a workflow's version.

    With `lock`, it cannot be quarantined or removed until the transaction ends.
    """
    return _find(holder, lock) if holder and holder.is_installed else NONE
