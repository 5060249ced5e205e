from django.contrib import admin
from django.urls import path

from insights import pages

urlpatterns = [
    path("admin/insights/dashboard/", admin.site.admin_view(pages.dashboard), name="dashboard"),
    path("admin/insights/rollout/", admin.site.admin_view(pages.rollout_page), name="rollout"),
    path("admin/insights/replay/", admin.site.admin_view(pages.replay_page), name="replay"),
    path("admin/insights/suggestions/", admin.site.admin_view(pages.suggestions_page), name="suggestions"),
]
