from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from core.pages import ReadOnlyAdmin
from core.templatetags.payloads import moment
from notifications import outbox
from notifications.models import Delivery


@admin.register(Delivery)
class DeliveryAdmin(ReadOnlyAdmin):
    list_display = ["queued", "notice", "recipient", "state", "attempts", "error"]
    list_filter = ["state", "channel"]
    list_select_related = ["recipient"]
    ordering = ["-created_at"]
    fields = ["queued", "notice", "subject_id", "channel", "recipient", "state", "attempts", "error"]
    actions = ["retry"]

    @admin.display(ordering="created_at")
    def queued(self, delivery: Delivery) -> str:
        return moment(delivery.created_at)

    @admin.action(description="Try the failed ones again", permissions=["view"])
    def retry(self, request: HttpRequest, selected: QuerySet[Delivery]) -> None:
        self.message_user(request, f"{outbox.retry(selected)} queued again.")
