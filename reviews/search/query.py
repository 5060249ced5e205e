"""Narrowing a list of reviews to those that hold some text."""

import re
from typing import Any, NamedTuple

from django.db.models import F, Q
from django.db.models.functions import Left

from accounts.models import Caller, User
from core import exactjson
from core.api.routing import UUID_PATTERN
from core.names import fold
from core.periods import Period
from reviews import access
from reviews.models.querysets import ReviewQuerySet, facts_readable_by
from reviews.search import index, trigrams

MAX_QUERY_CHARS = 500
QUOTES = '"“”'


class Found(NamedTuple):
    reviews: ReviewQuerySet
    is_complete: bool = True  # False while the index is being built.
    # Sorted by the index's copy of the time, a search reads only the reviews that match.
    time_column: str = "created_at"

    def newest_first(self, period: Period) -> ReviewQuerySet:
        reviews: Any = period.narrow(self.reviews, self.time_column) if period.is_valid() else self.reviews
        return reviews.order_by(f"-{self.time_column}", "-pk")


def search(reviews: ReviewQuerySet, text: str, reader: Caller) -> Found:
    """Keep the reviews that hold every word of the text, whole or as part of a word."""
    folded = fold(exactjson.storable(text[:MAX_QUERY_CHARS]))
    words = list(dict.fromkeys(filter(None, (word.strip(QUOTES) for word in folded.split()))))
    if not words:
        return Found(reviews)
    # A review's id, or its address.
    given = re.search(UUID_PATTERN, words[0]) if len(words) == 1 else None
    if given and (itself := reviews.filter(pk=given[0])).exists():
        return Found(itself)
    is_complete = index.catch_up()
    reviews = reviews.filter(trigrams.candidates(words), _holds(words, "search_text__text"))
    if not (isinstance(reader, User) and access.reads_all_facts(reader)):
        reviews = _without_private_matches(reviews, words, reader)
    return Found(reviews.annotate(found_at=F("search_text__created_at")), is_complete, "found_at")


def _without_private_matches(reviews: ReviewQuerySet, words: list[str], reader: Caller) -> ReviewQuerySet:
    readable = _holds(words, "public_text")
    readable |= facts_readable_by(reader) if isinstance(reader, User) else Q()
    public_text = Left("search_text__text", F("search_text__public_length"))  # type: ignore[arg-type]
    return reviews.alias(public_text=public_text).filter(readable)


def _holds(words: list[str], column: str) -> Q:
    return Q(*((f"{column}__contains", word) for word in words))
