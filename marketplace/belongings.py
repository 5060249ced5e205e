from collections.abc import Iterator

from django.urls import reverse

from accounts.belongings import Belonging, register
from accounts.models import User
from marketplace.models import Listing


@register
def _listings(person: User) -> Iterator[Belonging]:
    for listing in Listing.objects.maintained_by(person):
        url = reverse("admin:marketplace_listing_change", args=[listing.pk])
        is_shared = listing.maintainers.filter(is_active=True).exclude(pk=person.pk).exists()
        consequence = "It has other maintainers." if is_shared else "Nobody else can submit a version of it."
        yield Belonging("listing", listing.slug, url, consequence, needs_heir=not is_shared)
