from django.urls import include, path

from attachments import api, pages
from core.api.routing import Router

router = Router()
router.register("attachments", api.Attachments)

urlpatterns = [
    path("api/v1/", include(router.urls)),
    path("attachments/<uuid:attachment_id>/", pages.file, name="attachment"),
]
