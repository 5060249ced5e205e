from typing import Any, cast

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from unfold.sites import UnfoldAdminSite


class Site(UnfoldAdminSite):
    """The admin opens on the inbox. People with no role sign in here too, for their own pages."""

    def index(self, request: Any, extra_context: Any = None) -> HttpResponse:
        from reviews.pages.inbox import inbox  # The site exists before any model does.

        return redirect("admin:reviews_review_changelist") if request.user.is_auditor else inbox(request)

    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        from accounts.sign_in.passwords import SignIn

        if request.method == "GET" and request.user.is_authenticated and not self.has_permission(request):
            return redirect("marketplace:my-listings" if request.user.is_outsider else "my-requests")
        return cast(HttpResponse, SignIn.as_view(extra_context=self.each_context(request))(request))

    def get_app_list(self, request: HttpRequest, app_label: str | None = None) -> list[Any]:
        """Django lists every model for each page's menu, and ours has its own."""
        return super().get_app_list(request, app_label) if app_label else []

    def each_context(self, request: HttpRequest) -> dict[str, Any]:
        context = super().each_context(request)
        if request.user.is_authenticated and not context["has_permission"]:
            context |= {"has_permission": True, "sidebar_navigation": self.get_sidebar_list(request)}
        return context
