"""An auditor can change nothing. Each write is refused here, before any view sees it."""

from collections.abc import Callable
from typing import Any

from django.http import HttpResponse
from django.template.loader import render_to_string
from rest_framework.permissions import SAFE_METHODS, IsAuthenticated
from rest_framework.request import Request

from accounts.callers import SignedInRequest
from core.errors import Forbidden

# An auditor still has to sign in, so they look after their own password and second factor.
SIGNING_IN = (
    "/admin/login/",
    "/admin/logout/",
    *(
        f"/account/{name}/"
        for name in ("invitation", "password", "forgotten", "second-factor", "confirm", "sign-out", "oidc")
    ),
)
# Pages that are nothing but a form.
FORMS = ("/account/away/", "/account/notices/", "/marketplace/submit/", "/marketplace/mine/")
View = Callable[[SignedInRequest], HttpResponse]


def refusal() -> Forbidden:
    return Forbidden("You are an auditor, who can read everything and change nothing.", code="read_only")


def is_auditor(caller: Any) -> bool:
    return getattr(caller, "is_auditor", False)


class MayCall(IsAuthenticated):
    def has_permission(self, request: Request, view: Any) -> bool:
        if request.method not in SAFE_METHODS and is_auditor(request.user):
            raise refusal()
        return super().has_permission(request, view)


def read_only(get_response: View) -> View:
    """The same for pages, as middleware."""

    def middleware(request: SignedInRequest) -> HttpResponse:
        is_write = request.method not in SAFE_METHODS and not request.path_info.startswith(SIGNING_IN)
        if (is_write or request.path_info.startswith(FORMS)) and is_auditor(request.user):
            return HttpResponse(render_to_string("error.html", refusal().document()), status=403)
        return get_response(request)

    return middleware
