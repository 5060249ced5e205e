"""Submitting a version, and withdrawing one. Its decision arrives through `marketplace.subject`."""

from datetime import timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone
from guardian.shortcuts import assign_perm

from accounts.models import MARKETPLACE_ADMINS, User
from audit import trail
from audit.actors import Actor
from core import display, exactjson, names
from core.db.transactions import atomic
from core.errors import Conflict, Forbidden, NotFound, TooMany
from core.validation import check_length
from marketplace import access, checks
from marketplace.checks.findings import in_words
from marketplace.drafts import Draft
from marketplace.models import MAINTAIN, Category, Listing, Submission
from marketplace.services import listings
from notifications import outbox
from reviews.models import Kind, Review
from reviews.options import Option
from reviews.policy.judge import Verdict
from reviews.policy.rules import Effect, Route
from reviews.services import decisions, locking
from reviews.services.proposals import open_review

SUBJECT_TYPE = "submission"
REMINDERS = 3
MAX_VERSIONS_AN_HOUR = 20
OPTIONS = [
    Option("approve", "Approve", "approve", "This version, with its sub-agents, goes into the catalogue."),
    Option("request_changes", "Request changes", "reject", "They get your comment, and can resubmit.", True),
    Option("reject", "Reject", "reject", "It is not listed. A version that is live stays up."),
]


def submit(draft: Any, *, actor: User, based_on: int | None = None) -> Submission:
    """Submit the listing's next version. `based_on` is the latest version that the caller knew of."""
    content = dict(Draft.check(draft))
    slug = content.pop("slug")
    _check_may_submit(slug, actor)
    _check_rate(actor)
    submission = Submission(listing=Listing(slug=slug), submitter=actor, **content)
    texts = [submission.name, submission.summary, submission.description, *submission.categories]
    submission.search_text = names.fold(" ".join(texts))
    submission.findings = checks.run(submission)
    submission.severity = submission.findings[0]["severity"] if submission.findings else ""

    with atomic():
        listing, is_new = Listing.objects.get_or_create(slug=slug, defaults={"creator": actor})
        if is_new:
            assign_perm(MAINTAIN, actor, listing)
        with listings.locked(slug) as submission.listing:
            _check_may_submit(slug, actor)
            latest = submission.listing.submissions.first()
            if latest and based_on not in (None, latest.version):
                return _sent_twice(latest, submission)
            submission.version = latest.version + 1 if latest else 1
            if latest and latest.is_pending:
                _end(latest, "cancel", f"Version {submission.version} replaced it.", actor.actor)
            _open(submission)
    return submission


def withdraw(submission_id: UUID, *, actor: User, reason: str = "") -> Submission:
    check_length("reason", reason)
    with listings.locked(current(submission_id, seen_by=actor).listing.slug) as listing:
        submission = listing.submissions.get(pk=submission_id)
        if submission.is_pending:
            _end(submission, "withdraw", reason, actor.actor)
        elif submission.state != Submission.State.WITHDRAWN:
            detail = f"Only a pending version can be withdrawn, and this one is {submission.state}."
            raise Conflict(detail, code="not_pending", state=submission.state)
    return submission


def current(submission_id: UUID, *, seen_by: User) -> Submission:
    if submission := up_to_date(access.submissions_of(seen_by).filter(pk=submission_id)).first():
        return submission
    raise NotFound("There is no such submission, or you do not maintain its listing.")


def up_to_date(submissions: QuerySet[Submission]) -> QuerySet[Submission]:
    """Return these submissions, after applying any deadline that the sweep has not reached yet."""
    overdue = Review.objects.overdue().filter(pk__in=submissions.values("review"))
    for review_id in overdue.values_list("pk", flat=True):
        locking.update(review_id)
    return submissions


def move(submission: Submission, transition: str, reason: str, *, actor: Actor, tell: bool = True) -> None:
    """Make a transition, under the listing's lock, and tell its maintainers."""
    getattr(submission, transition)(reason)
    submission.save(update_fields=["state", "reason", "decided_at"])
    listings.refresh_live(submission.listing)
    event = trail.record_now(f"submission.{submission.state}", submission, actor=actor, reason=reason)
    if tell:
        outbox.notify(event.type, event, submission.listing.maintainers)


def _check_may_submit(slug: str, person: User) -> None:
    listing = Listing.objects.filter(slug=slug).first()
    if listing and not access.maintains(person, listing):
        raise Forbidden(f'The slug "{slug}" belongs to someone else. Choose another.', code="slug_taken")
    limit = settings.SECONDKEY_MAX_PENDING_SUBMISSIONS
    waiting = Submission.objects.filter(submitter=person, state=Submission.State.PENDING)
    if waiting.exclude(listing__slug=slug).count() >= limit:
        detail = (
            f"You have {limit:,} submissions waiting, which is the limit (SECONDKEY_MAX_PENDING_SUBMISSIONS)."
        )
        raise TooMany(detail, code="too_many_pending")


def _check_rate(person: User) -> None:
    """Limit how often an outsider submits. Each version sends mail, and anyone can sign up."""
    lately = Submission.objects.filter(submitter=person, created_at__gt=timezone.now() - timedelta(hours=1))
    if person.is_outsider and lately.count() >= MAX_VERSIONS_AN_HOUR:
        raise TooMany(f"You can submit {MAX_VERSIONS_AN_HOUR} versions an hour. Try again later.")


def _sent_twice(latest: Submission, again: Submission) -> Submission:
    if latest.is_pending and exactjson.same(latest.content, again.content):
        return latest
    detail = f"Version {latest.version} exists already. Send this again to make version {latest.version + 1}."
    raise Conflict(detail, code="stale_version", version=latest.version)


def _end(submission: Submission, transition: str, reason: str, actor: Actor) -> None:
    decisions.withdraw(
        Review.objects.select_for_update().get(pk=submission.review_id), actor=actor, reason=reason
    )
    move(submission, transition, reason, actor=actor, tell=False)


def _open(submission: Submission) -> None:
    listing, submitter, timeout = (
        submission.listing,
        submission.submitter,
        settings.SECONDKEY_SUBMISSION_TIMEOUT,
    )
    submission.review = Review(
        kind=Kind.SUBMISSION,
        subject_type=SUBJECT_TYPE,
        subject_id=str(submission.pk),
        agent_name=listing.slug,
        proposer=f"listing {listing.pk}",
        requester=submitter,
        on_behalf_of=submitter.username,
        tool=SUBJECT_TYPE,
        summary=f"{display.glimpse(submission.name, 100)}, version {submission.version}",
        # The payload hash covers the arguments, and so the submission's content.
        arguments=submission.content | {"version": submission.version},
        context={"findings": in_words(submission.findings)},
        options=[option._asdict() for option in OPTIONS],
        editable=False,
        run_by_server=True,
    )
    route = Route({MARKETPLACE_ADMINS: 1}, timeout, remind_every=timeout / (REMINDERS + 1))
    verdict = Verdict(Effect.REVIEW, route)
    open_review(submission.review, verdict, actor=submitter.actor, recused=listing.insiders)
    submission.save(force_insert=True)
    keys = {name.casefold() for name in submission.categories}
    Category.objects.bulk_create(Category(submission=submission, key=key) for key in keys)
    about = {"slug": listing.slug, "version": submission.version, "review": str(submission.review_id)}
    event = trail.record_now("submission.received", submission, actor=submitter.actor, **about)
    outbox.notify(event.type, event, listing.maintainers)
