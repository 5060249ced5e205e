"""A review as people see it. Secret fields are for its agent, the runner, and an audited reveal."""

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
    """A copy that is only for showing."""
    if not (review.secret_fields or review.run_secrets):
        return review
    shown, values, fields = copy.copy(review), review.secrets, review.secret_fields or []
    shown.arguments = secrets.masked(review.arguments, fields)
    shown.original_arguments = secrets.masked_beside(review.original_arguments, review.arguments, fields)
    for name in payloads.columns(Review, payloads.MASKED):
        setattr(shown, name, secrets.scrubbed(getattr(review, name), values))
    return shown


def reveal(review_id: UUID, *, actor: User) -> Review:
    """The review with nothing masked. An agent picks a secret's value, and could hide text with it."""
    with locked(review_id, seen_by=actor) as review:
        if refusal := access.vote_refusal(review, actor):
            raise refusal
        trail.record("review.revealed", review, actor=actor.actor, fields=review.secret_fields)
    return review
