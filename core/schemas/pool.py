"""Running each check in a child process, which is killed if it takes too long.

A schema is a program: forty lines of `$ref`s can take years. The validator cannot be interrupted and
holds the GIL, so in this process it would stop every request. Children are kept for the next check.
"""

import hashlib
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections import OrderedDict, deque
from contextlib import suppress
from pathlib import Path
from typing import Any

import simplejson

from core.errors import Fault, Unavailable

MB = 2**20
BASE_SECONDS, SECONDS_PER_MB = 0.5, 0.5  # Of CPU, so that a busy machine gives the same answer.
BASE_MEMORY, MEMORY_PER_BYTE = 120 * MB, 40
MAX_REMEMBERED = 256
TOO_COSTLY = Fault("", "The schema took too long, or too much memory, to check.", "Simplify it.")

_encoder = simplejson.JSONEncoder(ensure_ascii=False, separators=(",", ":"), namedtuple_as_object=False)


class Child:
    def __init__(self) -> None:
        path = [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")]
        self.process: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", "core.schemas.child"],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, path))},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def check(self, job: bytes) -> list[Fault]:
        seconds = BASE_SECONDS + SECONDS_PER_MB * len(job) / MB
        pickle.dump((job, seconds, BASE_MEMORY + MEMORY_PER_BYTE * len(job)), self.process.stdin)
        self.process.stdin.flush()
        return pickle.load(self.process.stdout)

    def passed_a_limit(self) -> bool:
        """For one that has died. It may instead have failed to start, or have been killed from outside."""
        status = self.process.wait()
        if sys.platform == "win32":
            return True
        return -status in (signal.SIGPROF, signal.SIGABRT, signal.SIGSEGV, signal.SIGBUS)

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()


_idle: deque[Child] = deque()
_answers: OrderedDict[bytes, list[Fault]] = OrderedDict()
_answers_lock = threading.Lock()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_idle.clear)


def check(*schema_and_value: Any) -> list[Fault]:
    job = _encoder.encode(schema_and_value).encode(errors="replace")
    key = hashlib.sha256(job).digest()
    if (faults := _answers.get(key)) is None:
        try:
            faults = _run(job)
        except (OSError, EOFError) as error:
            raise Unavailable("The server could not run its schema checker. Try again.") from error
        with _answers_lock:
            _answers[key] = faults
            if len(_answers) > MAX_REMEMBERED:
                _answers.popitem(last=False)
    return list(faults)


def _run(job: bytes) -> list[Fault]:
    child = _take()
    try:
        faults = child.check(job)
    except (OSError, EOFError):
        passed_a_limit = child.passed_a_limit()
        child.close()
        if not passed_a_limit:
            raise
        return [TOO_COSTLY]
    if len(job) > MB:
        child.close()  # That gives its memory back.
    else:
        _idle.append(child)
    return faults


def _take() -> Child:
    with suppress(IndexError):
        while (child := _idle.pop()).process.poll() is not None:
            child.close()
        return child
    return Child()
