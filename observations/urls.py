from django.urls import include, path

from core.api.routing import Router
from observations import api

router = Router()
router.register("observations", api.Observations)

urlpatterns = [path("api/v1/", include(router.urls))]
