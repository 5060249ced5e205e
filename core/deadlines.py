"""A time limit on a whole network exchange. A socket's own timeout starts again with every byte."""

import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Self, TypeVar

T = TypeVar("T")

GRACE_SECONDS = 3


class Deadline:
    """Shuts down the sockets that it watches when the time is up, which wakes whoever waits on them.

    Once `hurry` is set, the exchange has at most GRACE_SECONDS left.
    """

    def __init__(self, seconds: float, *, hurry: threading.Event | None = None) -> None:
        self._hurry = hurry
        self._sockets: list[socket.socket] = []
        self._changed = threading.Condition()
        self._is_open = True
        self.restart(seconds)

    def __enter__(self) -> Self:
        threading.Thread(target=self._enforce, name="deadline", daemon=True).start()
        return self

    def __exit__(self, *details: object) -> None:
        with self._changed:
            self._is_open = False
            for copy in self._sockets:
                copy.close()
            self._changed.notify()

    @property
    def has_passed(self) -> bool:
        return time.monotonic() >= self._end

    def remaining(self) -> float:
        """In seconds. Raises TimeoutError if there are none."""
        if (seconds := self._end - time.monotonic()) <= 0:
            raise TimeoutError
        return seconds

    def restart(self, seconds: float) -> None:
        """Give the next phase of the exchange a limit of its own."""
        with self._changed:
            self._end = time.monotonic() + seconds
            self._changed.notify()

    def watch(self, descriptor: int) -> None:
        # Watch a duplicate. It stays valid when TLS wraps the socket, and its descriptor cannot be reused.
        with self._changed:
            self._sockets.append(socket.socket(fileno=socket.dup(descriptor)))
            self._changed.notify()

    def wait_for(self, work: Callable[[], T]) -> T:
        """Run work that cannot be interrupted, such as a DNS lookup, on a thread.

        If it overruns, it is abandoned.
        """
        outcome: Future[T] = Future()

        def run() -> None:
            try:
                outcome.set_result(work())
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=run, name="lookup", daemon=True).start()
        return outcome.result(self.remaining())

    def connect(self, host: str, port: int) -> socket.socket:
        """Open a connection that this deadline watches. The time is divided among the host's addresses."""
        addresses = self.wait_for(lambda: socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        failure = OSError(f"{host} has no address.")
        for tried, (*_, address) in enumerate(addresses):
            seconds = self.remaining() / min(len(addresses) - tried, 2)
            try:
                connection = socket.create_connection((str(address[0]), port), seconds)
            except OSError as error:
                failure = error
                continue
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.watch(connection.fileno())
            connection.settimeout(None)
            return connection
        raise failure

    def _enforce(self) -> None:
        with self._changed:
            while self._is_open:
                if self._hurry and self._hurry.is_set():
                    self._end = min(self._end, time.monotonic() + GRACE_SECONDS)
                if (seconds := self._end - time.monotonic()) <= 0:
                    for copy in self._sockets:
                        with suppress(OSError):
                            copy.shutdown(socket.SHUT_RDWR)
                self._changed.wait(min(seconds, 1) if seconds > 0 else 1)
