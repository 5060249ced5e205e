"""The process that `pool` starts. It imports no Django, and ends when its parent does."""

import faulthandler
import json
import os
import pickle
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal

from core.errors import Fault
from core.schemas import validator

MAX_BYTES_TO_LIST_ALL_FAULTS = 32_000


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    while True:
        job, seconds, memory = pickle.load(sys.stdin.buffer)
        with _dying_past(seconds, memory):
            faults = _check(job)
        pickle.dump(faults, sys.stdout.buffer)
        sys.stdout.buffer.flush()


def _check(job: bytes) -> list[Fault]:
    schema, *values = json.loads(job, parse_float=Decimal)
    if not values:
        return validator.faults_in_schema(schema)
    return validator.faults(values[0], schema, only_first=len(job) > MAX_BYTES_TO_LIST_ALL_FAULTS)


@contextmanager
def _dying_past(seconds: float, memory: int) -> Iterator[None]:
    if sys.platform == "win32":  # It has neither limit, so the clock stands in for both.
        faulthandler.dump_traceback_later(2 * seconds, exit=True)
        yield
        faulthandler.cancel_dump_traceback_later()
        return
    import resource

    usual = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError, OSError):  # A lower limit is in force, or the system has none.
        resource.setrlimit(resource.RLIMIT_DATA, (memory, usual[1]))
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    except MemoryError:
        os.abort()  # As the validator's own code does.
    signal.setitimer(signal.ITIMER_PROF, 0)
    resource.setrlimit(resource.RLIMIT_DATA, usual)


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        serve()
