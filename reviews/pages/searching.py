from django.contrib import messages

from accounts.callers import SignedInRequest
from reviews.models.querysets import ReviewQuerySet
from reviews.search.query import Found, search

INCOMPLETE = (
    "The search index is still being built, so some reviews may be missing. Try again in a few minutes."
)


def find(request: SignedInRequest, reviews: ReviewQuerySet, text: str) -> Found:
    found = search(reviews, text, request.user)
    if not found.is_complete:
        messages.warning(request, INCOMPLETE)
    return found
