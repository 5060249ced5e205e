"""A listing's lock, and who maintains it."""

from collections.abc import Iterator
from contextlib import contextmanager

from guardian.shortcuts import assign_perm, remove_perm

from accounts.models import User
from audit import trail
from core.db.transactions import atomic
from core.errors import Forbidden, Invalid
from marketplace import access
from marketplace.models import MAINTAIN, Listing, Submission
from notifications import outbox
from reviews.services import team


@contextmanager
def locked(slug: str) -> Iterator[Listing]:
    with atomic():
        listing = Listing.objects.select_for_update(no_key=True).filter(slug=slug).first()
        if listing is None:
            raise access.no_such_listing()
        yield listing


def refresh_live(listing: Listing) -> None:
    listing.live = listing.approved.first()
    # The creator's name is public, so it changes only with a version that a moderator has approved.
    if listing.live and not access.maintains(listing.creator, listing):
        listing.creator = listing.live.submitter
    listing.save(update_fields=["live", "creator"])


def add_maintainer(slug: str, username: str, *, actor: User) -> Listing:
    with locked(slug) as listing:
        _check_may_change_maintainers(listing, actor)
        person = User.objects.filter(username__iexact=username.strip(), is_active=True).first()
        if person is None or (actor.is_outsider and not person.is_outsider):
            raise Invalid.at("username", "Nobody whom you can add has that username.")
        # Otherwise a submitter could add every moderator, and leave nobody to quarantine the listing.
        if not actor.is_superuser and access.is_moderator(person):
            raise Forbidden("Only an administrator can make a moderator a maintainer.", code="moderator")
        if not access.maintains(person, listing):
            assign_perm(MAINTAIN, person, listing)
            trail.record("listing.maintainer_added", listing, actor=actor.actor, person=person.username)
            outbox.notify("listing.maintainer_added", listing, [person], once=True)
            for pending in listing.submissions.filter(state=Submission.State.PENDING):
                team.recuse(pending.review_id, person)
    return listing


def remove_maintainer(slug: str, username: str, *, actor: User) -> Listing:
    with locked(slug) as listing:
        _check_may_change_maintainers(listing, actor)
        person = listing.maintainers.filter(username__iexact=username.strip()).first()
        if person is None:
            raise Invalid.at("username", "They do not maintain this listing.")
        if listing.maintainers.count() == 1:
            raise Invalid.at("username", "A listing needs a maintainer. Add another one first.")
        if person == listing.creator and actor != person and not actor.is_superuser:
            raise Forbidden("Only its creator or an administrator can remove its creator.", code="creator")
        remove_perm(MAINTAIN, person, listing)
        trail.record("listing.maintainer_removed", listing, actor=actor.actor, person=person.username)
    return listing


def _check_may_change_maintainers(listing: Listing, person: User) -> None:
    if not (person.is_superuser or access.maintains(person, listing)):
        raise access.no_such_listing()
