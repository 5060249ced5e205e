"""Whether an action's exception says that it did not happen, or leaves that open."""

import re
import socket
from collections.abc import Iterator

from secondkey.review import Status

# By class name, so that requests, httpx, urllib3, aiohttp and the like need no import.
LOST_REPLY = re.compile(
    "Timeout|OutcomeUnknown|Disconnected|IncompleteRead|BrokenPipe|Connection(Reset|Aborted)|(Protocol|Read|Write)Error"
)
STATUS_NAMES = ("status_code", "status", "http_status")  # On the error, or on its `response`.
NEVER_SENT = (ConnectionRefusedError, socket.gaierror)


def report_of(error: BaseException) -> tuple[Status, dict[str, str]]:
    return "unknown" if _hides_outcome(error) else "failed", {"error": f"{type(error).__name__}: {error}"}


def _hides_outcome(error: BaseException) -> bool:
    chain = list(_chain(error, set()))
    lineages = [" ".join(kind.__name__ for kind in type(link).__mro__) for link in chain]
    # urllib3 counts a refused connection as a ConnectTimeout.
    names = " ".join(lineage for lineage in lineages if "NewConnectionError" not in lineage)
    replies = [*chain, *(getattr(link, "response", None) for link in chain)]
    statuses = [getattr(reply, name, None) for reply in replies for name in STATUS_NAMES]
    return (
        not isinstance(error, Exception)
        or bool(LOST_REPLY.search(names))
        or any(isinstance(status, int) and 500 <= status < 600 for status in statuses)
        or ("ConnectionError" in names and not any(isinstance(link, NEVER_SENT) for link in chain))
    )


def _chain(error: BaseException | None, seen: set[int]) -> Iterator[BaseException]:
    if error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        grouped = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
        for link in (error.__cause__, error.__context__, *grouped):
            yield from _chain(link, seen)
