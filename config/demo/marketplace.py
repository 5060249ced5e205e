"""The demo's listings, in every state."""

from pathlib import Path
from typing import Any

from django.utils import timezone

from accounts.models import User
from core import documents
from marketplace.models import CONTENT, Submission
from marketplace.services import installs, moderation, submissions
from reviews.models import Review
from reviews.services import decisions, locking


def create() -> None:
    people = User.objects.in_bulk(field_name="username")
    moderator = people["demo"]
    for sample in documents.read(Path(__file__).with_name("listings.yaml")):
        slug = sample["slug"]
        for version in sample["versions"]:
            draft = {key: value for key, value in (sample | version).items() if key in ["slug", *CONTENT]}
            _settle(submissions.submit(draft, actor=people[sample["by"]]), version, moderator)
        for stars, person in zip(sample.get("stars", []), ["sam", "demo"], strict=False):
            moderation.rate(slug, stars, actor=people[person])
        moderation.feature(slug, sample.get("featured", False), actor=moderator)
        if "installed" in sample:
            installs.install(slug, actor=moderator)
        if "report" in sample:
            moderation.report(slug, actor=people["sam"], reason=sample["report"])
        if "quarantine" in sample:
            moderation.quarantine(slug, actor=moderator, reason=sample["quarantine"])


def _settle(submission: Submission, version: dict[str, Any], moderator: User) -> None:
    def decide(decision: str, reason: str = "") -> None:
        ballot = decisions.Ballot(
            decision=decision, payload_hash=submission.review.payload_hash, reason=reason
        )
        decisions.decide(submission.review_id, ballot, actor=moderator)

    match version["fate"]:
        case "approve" | "reject" | "request_changes":
            decide(version["fate"], version.get("reason", ""))
        case "revoke":
            decide("approve")
            moderation.revoke(
                submission.listing.slug, submission.version, actor=moderator, reason=version["reason"]
            )
        case "withdraw":
            submissions.withdraw(submission.pk, actor=submission.submitter)
        case "expire":
            Review.objects.filter(pk=submission.review_id).update(due_at=timezone.now())
            locking.update(submission.review_id)
