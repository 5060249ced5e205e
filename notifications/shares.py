"""How one worker's sending threads are shared, so that a slow addressee delays only its own notices."""

import threading
from collections import Counter


class Shares:
    """An addressee is the id of a person or of a receiver. One has at most `each` of the threads."""

    def __init__(self, *, threads: int, each: int) -> None:
        self.threads, self.each = threads, each
        self._lock = threading.Lock()
        self._sending = Counter[int]()
        self._failing: set[int] = set()

    def used_up(self) -> set[int]:
        """The addressees that may not have another thread now."""
        with self._lock:
            if self._sending.total() >= self.threads / 2:
                # The other half is kept for those who have no thread, and whose last notice went well.
                return {*self._sending, *self._failing}
            return {addressee for addressee, count in self._sending.items() if count >= self.each}

    def take(self, addressee: int) -> None:
        with self._lock:
            self._sending[addressee] += 1

    def give_back(self, addressee: int, *, failed: bool) -> None:
        with self._lock:
            self._sending -= Counter([addressee])
            (self._failing.add if failed else self._failing.discard)(addressee)
