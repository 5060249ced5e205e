from collections.abc import Iterator

from django.urls import reverse

from accounts.belongings import Belonging, register
from accounts.models import User


@register
def _workflows(person: User) -> Iterator[Belonging]:
    for workflow in person.workflows.select_related("schedule"):
        consequence = "It keeps running, and its owner's notices reach nobody."
        if hasattr(workflow, "schedule"):
            consequence = "Its schedule starts no runs, and its owner's notices reach nobody."
        url = reverse("admin:workflows_workflow_change", args=[workflow.pk])
        yield Belonging("workflow", workflow.name, url, consequence)
