from django.urls import path, re_path

from gateway import pages
from gateway.models import NAME_PATTERN
from gateway.oauth import views

urlpatterns = [
    re_path(
        rf"^\.well-known/oauth-protected-resource/mcp/(?P<name>{NAME_PATTERN})/?$", views.resource_metadata
    ),
    path(".well-known/oauth-authorization-server", views.server_metadata),
    path("oauth/register", views.register, name="oauth-registration"),
    path("oauth/authorize", views.authorize, name="oauth-authorization"),
    path("oauth/token", views.token, name="oauth-token"),
    path("oauth/revoke", views.revoke, name="oauth-revocation"),
    path("account/connections/", pages.my_connections, name="my-connections"),
    path("account/connections/<int:connection_id>/revoke/", pages.revoke, name="revoke-connection"),
]
