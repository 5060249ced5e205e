from django.urls import include, path, re_path

from core.api.routing import Router
from marketplace.api import views
from marketplace.models import SLUG_PATTERN
from marketplace.pages import catalogue, maintaining, sign_up

router = Router()
router.register("submissions", views.Submissions)
router.register("listings", views.Listings)
router.register("installations", views.Installations)

SLUG = f"(?P<slug>{SLUG_PATTERN})"
pages = [
    path("", catalogue.catalogue, name="catalogue"),
    re_path(rf"^listings/{SLUG}/$", catalogue.listing_page, name="listing"),
    path("creators/<username>/", catalogue.creator_page, name="creator"),
    path("sign-up/", sign_up.sign_up, name="sign-up"),
    path("submit/", maintaining.submit, name="submit"),
    path("mine/", maintaining.my_listings, name="my-listings"),
    re_path(rf"^mine/{SLUG}/$", maintaining.my_listing, name="mine"),
    path("submissions/<uuid:submission_id>/edit/", maintaining.submit, name="resubmit"),
    path("submissions/<uuid:submission_id>/download/", maintaining.download, name="download"),
]

urlpatterns = [
    path("api/v1/marketplace/", include(router.urls)),
    path("marketplace/", include((pages, "marketplace"))),
]
