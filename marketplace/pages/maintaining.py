"""A submitter's pages: the form, their listings, and each version's state and feedback."""

from functools import partial
from uuid import UUID

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.db.models import OuterRef, Subquery
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.cache import never_cache

from accounts.callers import SignedInRequest
from core import exactjson, pages
from core.errors import Conflict, Problem
from core.pages import number
from marketplace import access
from marketplace.models import Listing, Submission
from marketplace.pages import offering
from marketplace.pages.base import attempt, outcome, page
from marketplace.pages.forms import SubmissionForm
from marketplace.services import installs, listings, submissions
from reviews.models import Message
from reviews.services import thread


@login_required
def submit(request: SignedInRequest, submission_id: UUID | None = None) -> HttpResponse:
    own = access.submissions_of(request.user)
    earlier = get_object_or_404(own, pk=submission_id) if submission_id else None
    form = SubmissionForm(request.POST or None, request.FILES or None, earlier=earlier)
    if form.is_valid():
        try:
            made = submissions.submit(
                form.draft(), actor=request.user, based_on=form.cleaned_data["based_on"]
            )
        except Problem as problem:
            form.show(problem)
        else:
            messages.success(
                request, f"Version {made.version} is with the moderators. You will get an email."
            )
            if form.kept_over_file:
                messages.info(request, form.kept_over_file)
            return redirect("marketplace:mine", made.listing.slug)
    title = f"A new version of {earlier.listing}" if earlier else "Submit an agent"
    context = {"title": title, "form": form, "earlier": earlier, "offer": offering.for_person(request.user)}
    return page(request, "submit", status=400 if form.errors else 200, **context)


@never_cache
@login_required
def my_listings(request: SignedInRequest) -> HttpResponse:
    latest = Submission.objects.filter(listing=OuterRef("listing")).values("version")[:1]
    own = submissions.up_to_date(access.submissions_of(request.user)).filter(version=Subquery(latest))
    shown = own.select_related("listing__live").order_by("-created_at")
    return page(request, "my_listings", title="My listings", submissions=shown)


@never_cache
@login_required
def my_listing(request: SignedInRequest, slug: str) -> HttpResponse:
    maintained, failure = Listing.objects.maintained_by(request.user), None
    listing = get_object_or_404(maintained, slug=slug)
    act = partial(_act, request, listing)
    if request.method == "POST" and not (failure := attempt(request, act, "add", "message")):
        return redirect(request.path if maintained.contains(listing) else "marketplace:my-listings")
    versions = list(submissions.up_to_date(listing.submissions.select_related("submitter")))
    written = list(Message.objects.filter(review__in=[each.review_id for each in versions]))
    listing.refresh_from_db()
    latest = versions[0].declared
    return page(
        request,
        "mine",
        **outcome(request, failure),
        title=versions[0].name,
        listing=listing,
        versions=[(each, [m for m in written if m.review_id == each.review_id]) for each in versions],
        missing=list(installs.missing_here(latest)) if latest.runs_here else [],
    )


@login_required
def download(request: SignedInRequest, submission_id: UUID) -> HttpResponse:
    readable = (
        Submission.objects.all() if access.may_look(request.user) else access.submissions_of(request.user)
    )
    submission = get_object_or_404(readable, pk=submission_id)
    headers = {
        "Content-Disposition": f'attachment; filename="{submission.listing}-{submission.version}.json"'
    }
    return HttpResponse(exactjson.dumps(submission.content, indent=2), "application/json", headers=headers)


def _act(request: SignedInRequest, listing: Listing) -> str:
    me, typed = request.user, partial(pages.typed, request)
    if done := change_maintainers(request, listing):
        return done
    submission = listing.submissions.filter(version=number(typed("version"))).first()
    if submission is None:
        raise Conflict("Choose one of the buttons.")
    if "withdraw" in request.POST:
        submissions.withdraw(submission.pk, actor=me)
        return f"Version {submission.version} is withdrawn."
    thread.post(submission.review_id, typed("message"), actor=me)
    return "The moderators can read your message."


def change_maintainers(request: SignedInRequest, listing: Listing) -> str:
    if username := pages.typed(request, "add"):
        listings.add_maintainer(listing.slug, username, actor=request.user)
        return f"{username} now maintains it too."
    if username := pages.typed(request, "remove"):
        listings.remove_maintainer(listing.slug, username, actor=request.user)
        return f"{username} no longer maintains it."
    return ""
