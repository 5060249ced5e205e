import gc
from collections.abc import Iterator
from contextlib import contextmanager


def collect_less_often() -> None:
    """Raise the collector's threshold.

    By default it scans Django's objects again and again, and frees little.
    """
    gc.set_threshold(10_000, 50, 10)


@contextmanager
def loading_code() -> Iterator[None]:
    """Hide what is loaded in this block from the garbage collector.

    It lives as long as the process anyway.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
