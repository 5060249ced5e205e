"""Taking turns at SQLite's one write lock.

A writer that finds it taken sleeps, and tries again. So a loop of transactions, which takes the lock back at
once, can keep all others out until their leases have run out.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection

LONGEST_WAIT_SECONDS = 2
PAUSE = 0.1  # Of the time that the lock was held. It is for writers that this process cannot see.

_writers: set[object] = set()  # This process's transactions, also those that wait to begin.


@contextmanager
def writing() -> Iterator[None]:
    _writers.add(token := object())
    try:
        yield
    finally:
        _writers.discard(token)


@contextmanager
def then_give_way() -> Iterator[None]:
    """Around one transaction of a loop. Afterwards, those that were kept waiting go first."""
    began = time.monotonic()
    yield
    if connection.vendor == "sqlite" and not connection.in_atomic_block:
        waiting, ended = _writers.copy(), time.monotonic()
        time.sleep(min((ended - began) * PAUSE, LONGEST_WAIT_SECONDS))
        while waiting & _writers and time.monotonic() < ended + LONGEST_WAIT_SECONDS:
            time.sleep(0.002)
