from collections.abc import Iterator

from django.urls import reverse

from accounts.belongings import Belonging, register
from accounts.models import User
from reviews.models import Grant


@register
def _grants(person: User) -> Iterator[Belonging]:
    consequence = "It approves nothing, and does so again if they are reactivated, unless you revoke it."
    for grant in Grant.objects.live().filter(giver=person).select_related("agent"):
        name = f"{grant}, in run {grant.run_id}"
        yield Belonging("auto-approval", name, reverse("admin:reviews_grants"), consequence)
