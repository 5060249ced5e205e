"""Lets a higher app hear that a review has changed, or that other people now decide it."""

from collections.abc import Callable

from reviews.models import Review

Watcher = Callable[[Review], None]

_watchers: list[Watcher] = []


def register(watcher: Watcher) -> Watcher:
    """It is called in the transaction of the change, on the hot path, and at times more than once."""
    _watchers.append(watcher)
    return watcher


def tell(review: Review) -> None:
    for watcher in _watchers:
        watcher(review)
