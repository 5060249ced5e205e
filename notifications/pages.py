"""A delivery's page, which follows it until it is sent and can try it again."""

from uuid import UUID

from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.defaultfilters import pluralize

from core import pages
from notifications import outbox
from notifications.models import Delivery

STYLES = {
    "Sent": "succeeded",
    "Failed": "failed",
    "Failing": "unknown",
    "Queued": "pending",
    "Sending": "pending",
}


@pages.for_administrators
def delivery_page(request: HttpRequest, delivery_id: UUID) -> HttpResponse:
    delivery = get_object_or_404(own := Delivery.objects.filter(pk=delivery_id))
    if request.method == "POST":
        retry(request, own)
        return redirect(delivery)
    return pages.page(
        request,
        "notifications/delivery.html",
        title="Delivery",
        delivery=delivery,
        style=STYLES.get(delivery.status, ""),
        progress=_progress(delivery),
        can_retry=outbox.retriable(own).exclude(receiver__is_active=False).exists(),
    )


@pages.for_administrators
def progress(request: HttpRequest, delivery_id: UUID) -> HttpResponse:
    return HttpResponse(_progress(get_object_or_404(Delivery, pk=delivery_id)), "text/plain")


def retry(request: HttpRequest, selected: QuerySet[Delivery]) -> None:
    inactive = outbox.retriable(selected).filter(receiver__is_active=False)
    if names := sorted(set(inactive.values_list("receiver__name", flat=True))):
        messages.warning(request, f"Make these active first: {', '.join(names)}.")
    if count := outbox.retry(selected.exclude(receiver__is_active=False)):
        messages.success(request, f"{count} deliver{pluralize(count, 'y,ies')} queued again.")
    elif not names:
        messages.warning(request, "Nothing was queued. Only a failed or failing delivery can be tried again.")


def _progress(delivery: Delivery) -> str:
    return f"{delivery.status} {delivery.attempts}"
