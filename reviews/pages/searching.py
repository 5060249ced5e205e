from django.contrib import messages

from accounts.callers import SignedInRequest
from reviews.models.querysets import ReviewQuerySet
from reviews.search.query import search

INCOMPLETE = (
    "The search index is still being built, so some reviews may be missing. Try again in a few minutes."
)


def narrow(request: SignedInRequest, reviews: ReviewQuerySet, text: str) -> ReviewQuerySet:
    found = search(reviews, text, request.user)
    if not found.is_complete:
        messages.warning(request, INCOMPLETE)
    return found.reviews
