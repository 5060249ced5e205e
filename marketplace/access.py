"""Who maintains a listing, and who moderates it. Nobody may do both for one listing."""

from django.db.models import Q, QuerySet

from accounts.models import MARKETPLACE_ADMINS, Role, User
from audit import withholding
from core.errors import Forbidden, NotFound
from marketplace.models import Listing, Submission


def no_such_listing() -> NotFound:
    return NotFound("There is no such listing, or you may not see it.")


def maintains(person: User, listing: Listing) -> bool:
    # Not has_perm(), which says yes to every superuser.
    return Listing.objects.maintained_by(person).contains(listing)


def submissions_of(person: User) -> QuerySet[Submission]:
    maintained = Listing.objects.maintained_by(person)
    return Submission.objects.filter(listing__in=maintained).select_related("listing", "submitter")


def is_moderator(person: User) -> bool:
    return Role.objects.filter(name=MARKETPLACE_ADMINS, pk__in=person.role_ids).exists()


def may_look(person: User) -> bool:
    """Administrators can read the marketplace's admin pages, and decide nothing there."""
    return person.is_active and (person.is_superuser or is_moderator(person))


def moderators_of(listing: Listing) -> QuerySet[User]:
    return User.objects.filter(groups__name=MARKETPLACE_ADMINS).exclude(pk__in=listing.insiders)


def moderation_refusal(person: User, listing: Listing) -> Forbidden | None:
    if not is_moderator(person):
        return Forbidden(f'This needs the role "{MARKETPLACE_ADMINS}".', code="moderator_only")
    if listing.insiders.contains(person):
        return Forbidden(
            "You maintain this listing, or once did, so another moderator must do that.", code="maintainer"
        )
    return None


@withholding.register
def _reports_on_own_listings(reader: User) -> Q:
    own = [str(pk) for pk in Listing.objects.with_insider(reader).values_list("pk", flat=True)]
    return Q(type__in=["listing.reported", "listing.report_closed"], subject_id__in=own)
