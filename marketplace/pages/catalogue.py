"""The public pages. Each starts from `Listing.objects.public()`."""

from functools import partial

from django.contrib.auth.views import redirect_to_login
from django.core.paginator import Paginator
from django.db.models import Count, F, QuerySet
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from accounts.callers import SignedInRequest
from core import exactjson, pages
from core.pages import number
from marketplace import access
from marketplace.api.serializers import Stars
from marketplace.models import Category, Listing
from marketplace.pages.base import attempt, in_catalogue, outcome, page
from marketplace.services import installs, moderation

PAGE_SIZE = 24
MAX_CATEGORIES = 20


@in_catalogue
def catalogue(request: SignedInRequest) -> HttpResponse:
    words, category = request.GET.get("q", "").strip(), request.GET.get("category", "").casefold()
    found = Listing.objects.public().matching(words)
    in_use = Category.objects.filter(submission__in=Listing.objects.public().values("live"))
    categories = in_use.values("key").annotate(count=Count("pk")).order_by("-count", "key")
    return page(
        request,
        "catalogue",
        title="Catalogue",
        listings=_paged(request, found.in_category(category) if category else found),
        categories=categories[:MAX_CATEGORIES],
        words=words,
        category=category,
    )


@in_catalogue
def creator_page(request: SignedInRequest, username: str) -> HttpResponse:
    listings = _paged(
        request, Listing.objects.public().filter(creator__username=exactjson.storable(username))
    )
    if not listings:
        raise Http404
    return page(request, "creator", title=username, listings=listings)


@in_catalogue
def listing_page(request: SignedInRequest, slug: str) -> HttpResponse:
    listing, failure = get_object_or_404(Listing.objects.public().with_figures(), slug=slug), None
    if request.method == "POST":
        if not request.user.is_authenticated:
            return redirect_to_login(request.path)
        if not (failure := attempt(request, partial(_act, request, slug), "reason")):
            return redirect(listing)
    assert listing.live
    me = request.user if request.user.is_authenticated else None
    return page(
        request,
        "listing",
        **outcome(request, failure),
        title=listing.live.name,
        listing=listing,
        my_stars=me and listing.ratings.filter(person=me).values_list("stars", flat=True).first(),
        is_mine=me and not me.is_auditor and access.maintains(me, listing),
        can_rate=me and not me.is_auditor and not listing.insiders.contains(me),
        refusal=me and me.is_superuser and installs.preview(slug).refusal,
        can_moderate=me and access.may_look(me),
        installations=listing.installations.filter(removed_at=None) if me and me.is_superuser else [],
    )


def _act(request: SignedInRequest, slug: str) -> str:
    if "stars" in request.POST:
        moderation.rate(slug, actor=request.user, **Stars.check({"stars": number(request.POST["stars"])}))
        return "Your rating is counted."
    moderation.report(slug, actor=request.user, reason=pages.typed(request, "reason"))
    return "The moderators have your report."


def _paged(request: SignedInRequest, listings: QuerySet[Listing]) -> object:
    by_standing = ["-featured", "-installs", F("rating").desc(nulls_last=True), "slug"]
    ordered = listings.with_figures().order_by(*by_standing)  # type: ignore[attr-defined]
    ordered = ordered.defer("live__manifest", "live__description", "live__search_text")
    return Paginator(ordered, PAGE_SIZE).get_page(request.GET.get("page"))
