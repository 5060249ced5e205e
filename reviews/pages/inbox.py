"""The inbox: the reviews that wait for this person, most urgent first."""

from collections import Counter
from typing import Any
from uuid import UUID

from django.contrib.auth.decorators import login_required
from django.core.paginator import Paginator
from django.db.models import Count, Q, QuerySet
from django.http import HttpResponse, JsonResponse

from accounts.callers import SignedInRequest
from accounts.models import Agent
from core import exactjson
from core.pages import page
from reviews.models import Review, Stop
from reviews.pages import searching
from reviews.search.query import search

PAGE_SIZE = 50
MAX_BATCHES = 5
FILTERS = {"agent": "agent_name", "tool": "tool", "rule": "rule"}
COUNTED = "secondkey.waiting"
ORDER = ["-urgent", "expires_at", "pk"]


def inbox(request: SignedInRequest) -> HttpResponse:
    person = request.user
    chosen = {
        name: exactjson.storable(request.GET[name]) for name in ["q", *FILTERS] if request.GET.get(name)
    }
    # Keep the filter in the session, so that "next" on a review's page follows it.
    if request.session.get("inbox", {}) != chosen:
        request.session["inbox"] = chosen
    reviews = Review.objects.for_listing()
    offered = list(reviews.waiting_for(person).values_list(*FILTERS.values(), "batch").annotate(Count("pk")))
    pages = Paginator(queue(request, warn=True), PAGE_SIZE)
    # Each count reads every pending review, so the menu and the pages share this one.
    request.META[COUNTED] = sum(row[-1] for row in offered)
    if not chosen:
        pages.count = request.META[COUNTED]
    stranded = reviews.visible_to(person).stranded() if person.is_superuser else reviews.none()
    return page(
        request,
        "reviews/inbox.html",
        title="Inbox",
        waiting=pages.get_page(request.GET.get("page")),
        chosen=chosen,
        filters=[
            (name, sorted({row[i] for row in offered if row[i] and row[i].isprintable()}), chosen.get(name))
            for i, name in enumerate(FILTERS)
        ],
        batches=[] if chosen else _batches(offered),
        unknown=reviews.to_be_settled_by(person).order_by("claimed_at")[:PAGE_SIZE],
        stranded=stranded.order_by("expires_at")[:PAGE_SIZE],
        stops=Stop.objects.all(),
        is_new=person.is_superuser and not reviews.exists(),
        agent=Agent.objects.filter(is_active=True).first(),
    )


def _batches(offered: list[Any]) -> list[tuple[UUID, int, str, str]]:
    """The largest groups of reviews that are items of one step, each with its size, tool and workflow."""
    sizes, names = Counter[UUID](), {}
    for agent, tool, _, batch, count in offered:
        if batch:
            sizes[batch] += count
            names[batch] = tool, agent
    return [(batch, count, *names[batch]) for batch, count in sizes.most_common(MAX_BATCHES) if count > 1]


def size(request: SignedInRequest) -> int:
    counted = request.META.get(COUNTED)
    return Review.objects.waiting_for(request.user).count() if counted is None else counted


def queue(request: SignedInRequest, *, warn: bool = False) -> QuerySet[Review]:
    chosen: dict[str, Any] = request.session.get("inbox", {})
    waiting, text = Review.objects.for_listing().waiting_for(request.user), chosen.get("q", "")
    found = searching.find(request, waiting, text) if warn else search(waiting, text, request.user)
    exact = {FILTERS[name]: chosen[name] for name in FILTERS if name in chosen}
    return found.reviews.filter(**exact).order_by(*ORDER)


def neighbours(request: SignedInRequest, review: Review) -> tuple[Review | None, Review | None]:
    """Return the previous and the next review in the queue. After the last comes the first."""
    others = queue(request).exclude(pk=review.pk)
    later = Q(expires_at__gt=review.expires_at) | Q(expires_at=review.expires_at, pk__gt=review.pk)
    after = Q(urgent__lt=review.urgent) | (Q(urgent=review.urgent) & later)
    return others.exclude(after).last(), others.filter(after).first() or others.first()


def waiting(request: SignedInRequest) -> HttpResponse:
    """The inbox polls this for the reviews that now belong on its page."""
    ids, number = queue(request).values_list("pk", flat=True), request.GET.get("page", "1")
    shown = ids[:PAGE_SIZE] if number == "1" else Paginator(ids, PAGE_SIZE).get_page(number)
    return JsonResponse({"ids": list(shown)})


@login_required
def my_requests(request: SignedInRequest) -> HttpResponse:
    reviews = Review.objects.for_listing().requested_by(request.user).order_by("-created_at")
    passed = Review.objects.for_listing().waiting_for(request.user).filter(passes__user=request.user)
    shown = Paginator(reviews, PAGE_SIZE).get_page(request.GET.get("page"))
    return page(request, "reviews/requests.html", title="My requests", reviews=shown, passed=passed)
