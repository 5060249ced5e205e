"""A review as people see it. Secret fields are for its agent, the runner, and an audited reveal."""

import copy
from typing import Any
from uuid import UUID

from accounts.models import User
from audit import trail
from reviews import access
from reviews.models import Review
from reviews.services.changes import locked
from tools import secrets

MAY_ECHO = ["instructions", "reasoning", "context", "metadata", "result", "reason"]


def for_people(review: Review) -> Review:
    """A copy that is only for showing."""
    if not review.secret_fields:
        return review
    shown, values = copy.copy(review), review.secrets
    shown.arguments = secrets.masked(review.arguments, review.secret_fields)
    shown.original_arguments = secrets.masked(review.original_arguments, review.secret_fields)
    for name in MAY_ECHO:
        setattr(shown, name, secrets.scrubbed(getattr(review, name), values))
    return shown


def reveal(review_id: UUID, *, actor: User) -> dict[str, Any]:
    with locked(review_id, seen_by=actor) as review:
        if refusal := access.vote_refusal(review, actor):
            raise refusal
        trail.record("review.revealed", review, actor=actor.actor, fields=review.secret_fields)
    return review.arguments
