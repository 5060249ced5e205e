"""Masking a review for people. Only its agent, the runner and an audited reveal get the secret fields."""

import copy
from uuid import UUID

from accounts.models import User
from audit import trail
from core import payloads
from reviews import access
from reviews.models import Review
from reviews.services.locking import locked
from tools import secrets


def for_people(review: Review) -> Review:
    """Return the review with its secrets masked. Never save the result."""
    if not (review.secret_fields or review.run_secrets):
        return review
    shown, values, fields = copy.copy(review), review.secrets, review.secret_fields or []
    shown.arguments = secrets.masked(review.arguments, fields)
    shown.original_arguments = secrets.masked_beside(review.original_arguments, review.arguments, fields)
    scrub = secrets.Scrubber(values).scrub
    for name in payloads.columns(Review, payloads.MASKED):
        setattr(shown, name, scrub(getattr(review, name)))
    return shown


def reveal(review_id: UUID, *, actor: User) -> Review:
    """Return the review unmasked, and record that.

    Reviewers need this because an agent chooses a secret's value, and could use it to hide other text.
    """
    with locked(review_id, seen_by=actor) as review:
        if refusal := access.vote_refusal(review, actor):
            raise refusal
        trail.record("review.revealed", review, actor=actor.actor, fields=review.secret_fields)
    return review
