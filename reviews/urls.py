from django.contrib import admin
from django.urls import include, path, re_path

from core.api.routing import UUID_PATTERN, Router
from reviews.api import controls, views
from reviews.pages import inbox
from reviews.records.views import Evidence, exports_page

router = Router()
router.register("reviews", views.Reviews)
router.register("grants", controls.Grants)
router.register("stops", controls.Stops)

urlpatterns = [
    path("api/v1/", include(router.urls)),
    re_path(rf"^api/v1/reviews/(?P<id>{UUID_PATTERN})/evidence/?$", Evidence.as_view()),
    re_path(rf"^api/features/executions/review/(?P<id>{UUID_PATTERN})/?$", views.StatusUpdate.as_view()),
    path("admin/exports/", admin.site.admin_view(exports_page), name="exports"),
    path("account/requests/", inbox.my_requests, name="my-requests"),
]
