"""Moderating an approved listing, and users' reports and ratings."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.utils import timezone

from accounts.models import User
from audit import trail
from core.errors import Conflict, Forbidden, Invalid, NotFound, TooMany
from core.validation import check_length
from marketplace import access
from marketplace.models import Listing, Report, Submission
from marketplace.services import halting, listings, submissions
from notifications import outbox

MAX_OPEN_REPORTS = 3  # From one person, on one listing.


def revoke(slug: str, version: int, *, actor: User, reason: str) -> Listing:
    """Revoke one version. The catalogue falls back to the newest version that is still approved."""
    _check_reason(reason)
    with _moderating(slug, actor) as listing:
        submission = listing.submissions.filter(version=version).first()
        if submission is None:
            raise NotFound(f"This listing has no version {version}.")
        if submission.state == Submission.State.APPROVED:
            submissions.move(submission, "revoke", reason, actor=actor.actor)
            # An installation that has since been upgraded may still have open work from this version.
            ever_at_it = listing.installations.filter(pins__submission=submission)
            halting.begin(ever_at_it, "revoked", actor=actor.actor, reason=reason, version=version)
        elif submission.state != Submission.State.REVOKED:
            detail = f"Only an approved version can be revoked, and this one is {submission.state}."
            raise Conflict(detail, code="not_approved", state=submission.state)
    halting.finish(listing.installations.all(), actor=actor.actor)
    return listing


def quarantine(slug: str, *, actor: User, reason: str) -> Listing:
    _check_reason(reason)
    with _moderating(slug, actor) as listing:
        if not listing.quarantined_at:
            listing.quarantined_at, listing.quarantine_reason = timezone.now(), reason
            listing.save(update_fields=["quarantined_at", "quarantine_reason"])
            event = trail.record_now("listing.quarantined", listing, actor=actor.actor, reason=reason)
            outbox.notify(event.type, event, listing.maintainers)
            halting.begin(listing.installations.all(), "quarantined", actor=actor.actor, reason=reason)
    halting.finish(listing.installations.all(), actor=actor.actor)
    return listing


def lift(slug: str, *, actor: User, reason: str = "") -> Listing:
    """End a quarantine. The work that it cancelled stays cancelled."""
    check_length("reason", reason)
    with _moderating(slug, actor) as listing:
        if listing.quarantined_at:
            halting.check_finished(listing.installations.all())
            listing.quarantined_at, listing.quarantine_reason = None, ""
            listing.save(update_fields=["quarantined_at", "quarantine_reason"])
            event = trail.record_now("listing.restored", listing, actor=actor.actor, reason=reason)
            installed = listing.installations.filter(removed_at=None)
            installers = [person for each in installed for person in each.contacts]
            outbox.notify(event.type, event, [*listing.maintainers, *installers])
    return listing


def feature(slug: str, featured: bool, *, actor: User) -> Listing:
    with _moderating(slug, actor) as listing:
        if listing.featured != featured:
            listing.featured = featured
            listing.save(update_fields=["featured"])
            trail.record("listing.featured" if featured else "listing.unfeatured", listing, actor=actor.actor)
    return listing


def report(slug: str, *, actor: User, reason: str) -> Report:
    _check_reason(reason)
    with _public(slug) as listing:
        assert listing.live
        still_open = listing.reports.filter(reporter=actor, closed_at=None)
        if same := still_open.filter(reason=reason).first():
            return same
        if still_open.count() >= MAX_OPEN_REPORTS:
            detail = f"You have {MAX_OPEN_REPORTS} open reports on this listing. A moderator will read them."
            raise TooMany(detail, code="too_many_reports")
        made = listing.reports.create(reporter=actor, version=listing.live.version, reason=reason)
        trail.record("listing.reported", listing, actor=actor.actor, report=made.pk)
        outbox.notify("listing.reported", made, access.moderators_of(listing))
    return made


def close_report(slug: str, report_id: int, *, actor: User) -> None:
    with _moderating(slug, actor) as listing:
        still_open = listing.reports.filter(pk=report_id, closed_at=None)
        if still_open.update(closed_at=timezone.now(), closed_by=actor.username):
            trail.record("listing.report_closed", listing, actor=actor.actor, report=report_id)


def rate(slug: str, stars: int, *, actor: User) -> None:
    """A later rating replaces the same person's earlier one."""
    with _public(slug) as listing:
        if listing.insiders.contains(actor):
            raise Forbidden("You cannot rate a listing that you maintain.", code="maintainer")
        listing.ratings.update_or_create(person=actor, defaults={"stars": stars})


@contextmanager
def _moderating(slug: str, person: User) -> Iterator[Listing]:
    with listings.locked(slug) as listing:
        if refusal := access.moderation_refusal(person, listing):
            can_see = listing.is_public or access.may_look(person) or access.maintains(person, listing)
            raise refusal if can_see else access.no_such_listing()
        yield listing


@contextmanager
def _public(slug: str) -> Iterator[Listing]:
    with listings.locked(slug) as listing:
        if not listing.is_public:
            raise access.no_such_listing()
        yield listing


def _check_reason(reason: str) -> None:
    check_length("reason", reason)
    if not reason.strip():
        raise Invalid.at("reason", "Give a reason.", code="reason_required")
