import threading
from types import SimpleNamespace

from core.db import turns


def test_a_loop_goes_on_only_after_a_writer_that_it_kept_waiting(monkeypatch):
    monkeypatch.setattr(turns, "connection", SimpleNamespace(vendor="sqlite", in_atomic_block=False))
    lock, is_waiting, order = threading.Lock(), threading.Event(), []

    def write():
        with turns.writing():
            is_waiting.set()
            while not lock.acquire(blocking=False):  # As SQLite waits.
                threading.Event().wait(0.05)
            order.append("other")

    with turns.then_give_way(), lock:
        threading.Thread(target=write).start()
        is_waiting.wait()
    order.append("loop")

    assert order == ["other", "loop"]
