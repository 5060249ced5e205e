import gc
from collections.abc import Iterator
from contextlib import contextmanager


def collect_less_often() -> None:
    """Python's default has the collector walk Django's own objects over and over, for little garbage."""
    gc.set_threshold(50_000, 10, 10)


@contextmanager
def loading_code() -> Iterator[None]:
    """What is loaded here lives as long as the process, so no collection looks at it, now or at exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
