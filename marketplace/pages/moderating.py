"""A listing's page in the admin: its versions and reports, and revoke, quarantine and feature."""

from functools import partial

from django.core.exceptions import PermissionDenied
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect

from accounts.callers import SignedInRequest
from audit.models import Event
from core import pages
from core.pages import number
from marketplace import access
from marketplace.models import Listing
from marketplace.pages.base import attempt, outcome
from marketplace.pages.maintaining import change_maintainers
from marketplace.pages.vetting import history_of
from marketplace.services import moderation

MAX_REPORTS = 100


def listing_page(request: SignedInRequest, listing_id: int) -> HttpResponse:
    if not access.may_look(me := request.user):
        raise PermissionDenied
    listing, failure = get_object_or_404(Listing.objects.with_figures(), pk=listing_id), None
    act = partial(_act, request, listing)
    if request.method == "POST" and not (failure := attempt(request, act, "add", "reason", "why")):
        return redirect(request.path)
    reports = listing.reports.select_related("reporter").order_by("closed_by", "-pk")
    return pages.page(
        request,
        "marketplace/moderating.html",
        **outcome(request, failure),
        title="Listing",
        listing=listing,
        versions=history_of(listing, me),
        reports=[] if listing.insiders.contains(me) else reports[:MAX_REPORTS],
        quarantines=Event.objects.about(listing).filter(type__in=["listing.quarantined", "listing.restored"]),
        refusal=access.moderation_refusal(me, listing),
    )


def _act(request: SignedInRequest, listing: Listing) -> str:
    slug, me, typed = listing.slug, request.user, partial(pages.typed, request)
    if done := change_maintainers(request, listing):
        return done
    if "quarantine" in request.POST:
        moderation.quarantine(slug, actor=me, reason=typed("reason"))
        return "It is in quarantine, and has stopped wherever it was installed."
    if "lift" in request.POST:
        live = moderation.lift(slug, actor=me, reason=typed("reason")).live
        now = f"Version {live.version} is listed again." if live else "It has no approved version to list."
        return f"The quarantine is lifted. {now}"
    if "revoke" in request.POST:
        moderation.revoke(slug, number(typed("revoke")), actor=me, reason=typed("why"))
        return f"Version {typed('revoke')} is revoked."
    if "close" in request.POST:
        moderation.close_report(slug, number(typed("close")), actor=me)
        return "The report is closed."
    listing = moderation.feature(slug, typed("feature") == "yes", actor=me)
    return "It is featured." if listing.featured else "It is no longer featured."
