from django.urls import include, path, re_path

from core.api.routing import Router
from workflows.api import views

router = Router()
router.register("workflows", views.Workflows)
router.register("runs", views.Runs)

urlpatterns = [
    path("api/v1/", include(router.urls)),
    re_path(r"^api/schema/workflow/?$", views.definition_schema, name="workflow-schema"),
]
