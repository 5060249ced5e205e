"""A form that arrives after its session has ended. The reply hands it back, and the server keeps nothing."""

from collections.abc import Callable
from urllib.parse import urlsplit

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils.cache import add_never_cache_headers
from django.views.csrf import csrf_failure

TOKEN = "csrfmiddlewaretoken"
View = Callable[[HttpRequest], HttpResponse]


def keep(get_response: View) -> View:
    """Middleware that replaces the redirect to the sign-in page, which would drop what was typed."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        if request.method == "POST" and response.status_code == 302:
            target = urlsplit(response["Location"])
            is_turned_away = target.path == reverse("admin:login") and target.query.startswith("next=")
            if is_turned_away and not request.user.is_authenticated and _can_be_kept(request):
                return _hand_back(request)
        return response

    return middleware


def stale_token(request: HttpRequest, reason: str = "") -> HttpResponse:
    """Signing in again changes the CSRF token, so a form in an older tab is refused."""
    # Django checks the origin first. A fault in the token then means that the form was one of ours.
    is_ours = "Origin" in request.headers and reason.startswith(("CSRF token", "CSRF cookie"))
    return _hand_back(request) if is_ours and _can_be_kept(request) else csrf_failure(request, reason)


def _can_be_kept(request: HttpRequest) -> bool:
    return (
        TOKEN in request.POST
        and not request.path.startswith(reverse("admin:login"))
        and not any(name.startswith(("password", "new_password", "old_password")) for name in request.POST)
    )


def _hand_back(request: HttpRequest) -> HttpResponse:
    fields = [(name, value) for name, values in request.POST.lists() for value in values if name != TOKEN]
    context = {"fields": fields, "had_file": bool(request.FILES), "cookie": settings.CSRF_COOKIE_NAME}
    response = render(request, "accounts/unsent.html", context, status=403)
    add_never_cache_headers(response)
    return response
