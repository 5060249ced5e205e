from django.contrib import admin
from django.contrib.auth.views import LogoutView
from django.urls import include, path, re_path
from django.views.generic import RedirectView
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerSplitView
from rest_framework.negotiation import DefaultContentNegotiation

from accounts.api import Away
from config import views

schema = SpectacularAPIView.as_view(content_negotiation_class=DefaultContentNegotiation)

urlpatterns = [
    path("", include("reviews.urls")),
    path("", include("workflows.urls")),
    path("", include("attachments.urls")),
    path("", include("marketplace.urls")),
    path("", include("observations.urls")),
    path("", include("insights.urls")),
    path("", include("gateway.urls")),
    path("", include("slack_app.urls")),
    re_path(r"^api/v1/me/away/?$", Away.as_view()),
    path("", RedirectView.as_view(pattern_name="admin:index")),
    re_path(r"^api/schema/?$", schema, name="api-schema"),
    re_path(r"^api/docs/?$", SpectacularSwaggerSplitView.as_view(url_name="api-schema"), name="api-docs"),
    path("account/", include("accounts.urls")),
    # The admin's own view leaves a person with no role signed in.
    path("admin/logout/", LogoutView.as_view(next_page="admin:login")),
    path("admin/password_change/", RedirectView.as_view(pattern_name="change-password")),
    path("admin/", admin.site.urls),
]

handler400 = views.bad_request
handler403 = views.forbidden
handler404 = views.not_found
handler500 = views.server_error
