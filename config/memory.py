import gc


def collect_less_often() -> None:
    """Python's default has the collector walk Django's own objects over and over, for little garbage."""
    gc.set_threshold(50_000, 10, 10)
