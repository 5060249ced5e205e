"""Masking a review for people. Only its agent, the runner and an audited reveal get the secret fields."""

import copy
from itertools import zip_longest
from uuid import UUID

from accounts.models import User
from audit import trail
from core import payloads
from reviews import access, files
from reviews.models import Review
from reviews.policy.judge import ERROR_WITHHELD
from reviews.services.locking import locked
from tools import secrets


def for_people(review: Review, scrubber: secrets.Scrubber | None = None) -> Review:
    """Return the review with its secrets masked. Never save the result.

    A caller who has a `scrubber` for `review.secrets` can save it building another.
    """
    if not (review.secret_fields or review.run_secrets):
        return review
    shown, fields = copy.copy(review), review.secret_fields or []
    shown.arguments = secrets.masked(review.arguments, fields)
    shown.original_arguments = secrets.masked_beside(review.original_arguments, review.arguments, fields)
    if any(field.startswith("facts.") for field in fields):
        _mask_secret_facts(shown, fields)
    scrub = (scrubber or secrets.Scrubber(review.secrets)).scrub
    for name in payloads.columns(Review, payloads.MASKED):
        setattr(shown, name, scrub(getattr(shown, name)))
    shown.attachments = files.with_masked_names(review.attachments, scrub)
    return shown


def _mask_secret_facts(shown: Review, fields: list[str]) -> None:
    """Their copies are masked only in what is made from facts. Elsewhere a mask would confirm a guess."""
    now, earlier, later = ({"facts": each} for each in (shown.facts, shown.earlier_facts, shown.later_facts))
    scrub = secrets.Scrubber(secrets.values_in([now, earlier, later], fields)).scrub
    shown.facts = scrub(secrets.masked(now, fields)["facts"])
    shown.earlier_facts = scrub(secrets.masked_beside(earlier, now, fields)["facts"])
    shown.later_facts = scrub(secrets.masked_beside(later, now, fields)["facts"])
    shown.fact_errors, shown.private_error = scrub(shown.fact_errors), scrub(shown.private_error)


def with_facts(review: Review) -> Review:
    """For someone who `may_read_facts`: the review with the text that was made from them. Never save it."""
    shown, errors = copy.copy(review), (review.private_error or "").split("\n")
    shown.summary = review.private_summary or review.summary
    if review.private_error:
        shown.rule_error = review.rule_error and errors[-1]
        for name in ("rule_reason", "reason"):
            first, *rest = getattr(review, name).split(ERROR_WITHHELD)
            pairs = zip_longest(errors[: len(rest)], rest, fillvalue="")
            setattr(shown, name, first + "".join(error + text for error, text in pairs))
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
