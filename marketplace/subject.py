"""A submission as the subject of a review: what a decision does to its listing."""

from typing import Any
from uuid import UUID

from accounts.models import User
from audit.actors import SYSTEM, Actor
from marketplace import access
from marketplace.models import Listing, Submission
from marketplace.pages import vetting
from marketplace.services import submissions
from reviews import subjects
from reviews.models import Execution, Review, State
from reviews.services import claims


class SubmissionSubject(subjects.Subject):
    def lock(self, subject_id: str) -> None:
        Listing.objects.select_for_update(of=["self"], no_key=True).get(submissions=UUID(subject_id))

    def take_result(self, review: Review, actor: Actor) -> None:
        submission, reason = _submission_of(review), review.reason
        if review.state == State.APPROVED:
            # Listing it is the action, and is done now. Only a revocation takes that back.
            claims.take_and_finish(review, Execution.SUCCEEDED, None, actor=SYSTEM)
        if review.state == State.EXPIRED:
            submissions.move(submission, "expire", "No moderator decided on it in time.", actor=actor)
        elif review.state != State.CANCELLED:
            submissions.move(submission, review.decision, reason, actor=actor)
        elif actor.id == str(submission.submitter_id):
            submissions.move(submission, "withdraw", reason, actor=actor, tell=False)
        else:
            submissions.move(submission, "cancel", reason, actor=actor)

    def page_for(self, review: Review, reader: User) -> str | None:
        submission = _submission_of(review)
        return submission.get_absolute_url() if access.maintains(reader, submission.listing) else None

    def describe(self, review: Review, reader: User, *, revealed: bool) -> dict[str, Any]:
        return vetting.describe(_submission_of(review), reader)


def _submission_of(review: Review) -> Submission:
    return Submission.objects.select_related("listing").get(pk=review.subject_id)


subjects.register(submissions.SUBJECT_TYPE, SubmissionSubject())
