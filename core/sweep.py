"""The periodic look at everything that time makes due, or that a lost hint left behind."""

import logging
from collections.abc import Callable, Iterable
from typing import TypeVar

from django.db import InterfaceError, OperationalError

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
        except (InterfaceError, OperationalError):
            raise  # The database is away, and the next item would fare no better.
        except Exception:
            logger.exception("The sweep could not handle %s.", item)


def run() -> bool:
    each(_duties, lambda duty: duty())
    return False


job = Job("secondkey.sweep", run, threads=1)
