"""A submission as the subject of a review: what a decision does to its listing."""

from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from accounts.models import User
from audit.actors import SYSTEM, Actor
from core.errors import Forbidden
from marketplace import access
from marketplace.models import Listing, Submission
from marketplace.pages import vetting
from marketplace.services import submissions
from reviews import subjects
from reviews.access import eligible_voters
from reviews.models import Execution, Kind, Review, State
from reviews.models.traits import Traits
from reviews.services import claims


@subjects.register
class SubmissionSubject(subjects.Subject):
    kind = Kind.SUBMISSION
    traits = Traits(
        can_recuse=True,
        is_purged=False,
        needs_its_page=True,
        headline="New submission",
        notice_template="submission_opened",
        source="Marketplace submission",
        requester_prefix="by",
        reason_label="Comment",
        reason_reader="submitter",
        offers_usual_reasons=False,
        opens_internal_note=True,
        hidden_events=("review.claimed", "review.succeeded"),
    )

    def lock(self, subject_id: str) -> None:
        Listing.objects.select_for_update(of=["self"], no_key=True).get(submissions=UUID(subject_id))

    def disqualification(self, review: Review, person: User) -> Forbidden | None:
        if not review.recused.contains(person):
            return None
        return Forbidden("You maintain this listing, so another moderator must decide.", code="maintainer")

    def sponsors(self, review: Review) -> list[User]:
        """Today's maintainers, whoever submitted it."""
        return list(Listing.objects.get(submissions=UUID(review.subject_id)).maintainers)

    def receivers(self, review: Review, people: QuerySet[User]) -> QuerySet[User]:
        """Only other moderators, and their deputies."""
        return people.filter(pk__in=[person.pk for person in eligible_voters(review)])

    def tells_requester(self, review: Review) -> bool:
        return False

    def handle_ending(self, review: Review, actor: Actor) -> None:
        submission, reason = _submission_of(review), review.reason
        if review.state == State.APPROVED:
            # The action is to list the version, which happens now. Only a revocation undoes it.
            claims.claim_and_finish(review, Execution.SUCCEEDED, None, actor=SYSTEM)
        if review.state == State.EXPIRED:
            submissions.move(submission, "expire", "No moderator decided on it in time.", actor=actor)
        elif review.state != State.CANCELLED:
            submissions.move(submission, review.decision, reason, actor=actor)
        elif actor in [each.actor for each in submission.listing.maintainers]:
            submissions.move(submission, "withdraw", reason, actor=actor, tell=False)
        else:
            submissions.move(submission, "cancel", reason, actor=actor)

    def context_for_notice(self, review: Review) -> None:
        """Its context is our own findings, which its template shows."""

    def page_for(self, review: Review, reader: User) -> str | None:
        submission = _submission_of(review)
        is_own = not reader.is_auditor and access.maintains(reader, submission.listing)
        return submission.get_absolute_url() if is_own else None

    def describe(self, review: Review, reader: User, *, revealed: bool) -> dict[str, Any]:
        return vetting.describe(_submission_of(review), reader)


def _submission_of(review: Review) -> Submission:
    return Submission.objects.select_related("listing").get(pk=review.subject_id)
