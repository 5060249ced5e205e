"""The sweep: a periodic check for anything that has become due, or whose hint was lost."""

import logging
from collections.abc import Callable, Iterable
from typing import TypeVar

from django.db import InterfaceError, OperationalError

from core.db import patience
from core.jobs import Job

logger = logging.getLogger(__name__)

T = TypeVar("T")

_duties: list[Callable[[], None]] = []


def register(duty: Callable[[], None]) -> Callable[[], None]:
    _duties.append(duty)
    return duty


def each(items: Iterable[T], handle: Callable[[T], object]) -> None:
    """Handle every item, so that one bad row never blocks those behind it."""
    for item in items:
        try:
            handle(item)
        except (InterfaceError, OperationalError) as error:
            if not patience.is_lock_timeout(error):
                raise  # The database is down, so the next item would fail too.
            logger.warning("The sweep skipped %s, which another process has locked.", item)
        except Exception:
            logger.exception("The sweep could not handle %s.", item)


def run() -> bool:
    each(_duties, lambda duty: duty())
    return False


job = Job("secondkey.sweep", run, threads=1)
