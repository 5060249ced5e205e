from collections.abc import Iterator

from django.urls import reverse

from accounts.belongings import Belonging, register
from accounts.models import User


@register
def _workflows(person: User) -> Iterator[Belonging]:
    consequence = "It keeps running, and its owner's notices reach nobody."
    for workflow in person.workflows.all():
        url = reverse("admin:workflows_workflow_change", args=[workflow.pk])
        yield Belonging("workflow", workflow.name, url, consequence)
