from django.urls import include, path, re_path

from core.api.routing import UUID_PATTERN, Router
from reviews.api import views
from reviews.pages import inbox

router = Router()
router.register("reviews", views.Reviews)

urlpatterns = [
    path("api/v1/", include(router.urls)),
    re_path(rf"^api/features/executions/review/(?P<id>{UUID_PATTERN})/?$", views.StatusUpdate.as_view()),
    path("account/requests/", inbox.my_requests, name="my-requests"),
]
