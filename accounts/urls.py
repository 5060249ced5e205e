from allauth.account.views import reauthenticate
from django.conf import settings
from django.contrib.auth.views import LogoutView
from django.urls import include, path
from django.views.generic import RedirectView

from accounts import views
from accounts.sign_in import company, passwords

urlpatterns = [
    path("first-run/<token>/", views.first_run, name="first-run"),
    path("invitation/<uidb64>/<token>/", views.Invitation.as_view(), name="invitation"),
    path("password/", views.ChangePassword.as_view(), name="change-password"),
    path("forgotten/", passwords.forgotten, name="forgotten-password"),
    path("second-factor/", include("allauth.mfa.urls")),
    # allauth's pages know these by its own names.
    path(
        "sign-in/", RedirectView.as_view(pattern_name="admin:login", query_string=True), name="account_login"
    ),
    path("sign-out/", LogoutView.as_view(next_page="admin:login"), name="account_logout"),
    path("confirm/", reauthenticate, name="account_reauthenticate"),
    path("away/", views.away, name="away"),
    path("notices/", views.notices, name="notices"),
    path("keys/", views.my_keys, name="my-keys"),
    path("keys/<int:key_id>/revoke/", views.revoke_my_key, name="revoke-my-key"),
]
if settings.SECONDKEY_OIDC_ISSUER:
    from allauth.socialaccount.providers.openid_connect import views as oidc

    urlpatterns += [
        path("oidc/<provider_id>/login/", company.explain_outages(oidc.login)),
        path("oidc/<provider_id>/login/callback/", company.explain_outages(oidc.callback)),
        path("", include("allauth.socialaccount.providers.openid_connect.urls")),
    ]
