from django.urls import path

from accounts import views

urlpatterns = [
    path("first-run/<token>/", views.first_run, name="first-run"),
    path("invitation/<uidb64>/<token>/", views.Invitation.as_view(), name="invitation"),
    path("password/", views.ChangePassword.as_view(), name="change-password"),
    path("away/", views.away, name="away"),
    path("notices/", views.notices, name="notices"),
    path("keys/", views.my_keys, name="my-keys"),
    path("keys/<int:key_id>/revoke/", views.revoke_my_key, name="revoke-my-key"),
]
