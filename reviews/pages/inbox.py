from django.contrib.auth.decorators import login_required
from django.core.paginator import Paginator
from django.http import HttpResponse

from accounts.models import Agent
from accounts.requests import SignedInRequest
from core.links import base_url
from core.pages import page
from reviews.models import Review, Stop

PAGE_SIZE = 50


def inbox(request: SignedInRequest) -> HttpResponse:
    person = request.user
    reviews = Review.objects.for_listing()
    waiting = reviews.waiting_for(person).order_by("expires_at", "pk")
    return page(
        request,
        "reviews/inbox.html",
        title="Inbox",
        waiting=Paginator(waiting, PAGE_SIZE).get_page(request.GET.get("page")),
        unknown=reviews.to_be_settled_by(person).order_by("claimed_at")[:PAGE_SIZE],
        stranded=reviews.stranded().order_by("expires_at")[:PAGE_SIZE] if person.is_superuser else [],
        stops=Stop.objects.all(),
        is_new=person.is_superuser and not reviews.exists(),
        agent=Agent.objects.filter(is_active=True).first(),
        base_url=base_url(),
    )


def waiting(request: SignedInRequest) -> HttpResponse:
    """How many reviews wait. The inbox polls this to learn of new ones."""
    return HttpResponse(Review.objects.waiting_for(request.user).count(), "text/plain")


@login_required
def my_requests(request: SignedInRequest) -> HttpResponse:
    reviews = Review.objects.for_listing().requested_by(request.user).order_by("-created_at")
    passed = Review.objects.for_listing().waiting_for(request.user).filter(passes__user=request.user)
    shown = Paginator(reviews, PAGE_SIZE).get_page(request.GET.get("page"))
    return page(request, "reviews/requests.html", title="My requests", reviews=shown, passed=passed)
