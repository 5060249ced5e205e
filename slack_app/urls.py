from django.urls import path, re_path

from slack_app import views

urlpatterns = [
    re_path(r"^slack/interactions/?$", views.interactions, name="slack-interactions"),
    path("account/slack/", views.my_account, name="my-slack"),
]
