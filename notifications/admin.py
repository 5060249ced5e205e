from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from accounts.models import Role
from accounts.rotation import rotate_secret
from audit.modeladmin import AuditedAdmin
from core.pages import ReadOnlyAdmin
from core.templatetags.payloads import moment
from notifications import outbox
from notifications.models import Channel, Delivery, Receiver


@admin.register(Delivery)
class DeliveryAdmin(ReadOnlyAdmin):
    list_display = ["queued", "notice", "channel", "to", "state", "attempts", "error"]
    list_filter = ["state", "channel"]
    list_select_related = ["recipient", "receiver"]
    ordering = ["-created_at"]
    fields = [
        "queued",
        "notice",
        "subject_id",
        "channel",
        "to",
        "url",
        "in_digest",
        "state",
        "attempts",
        "sent",
        "error",
    ]
    actions = ["retry"]

    @admin.display(ordering="created_at")
    def queued(self, delivery: Delivery) -> str:
        return moment(delivery.created_at)

    def sent(self, delivery: Delivery) -> str:
        return moment(delivery.sent_at) if delivery.sent_at else "-"

    def to(self, delivery: Delivery) -> str:
        return str(delivery.recipient or delivery.receiver)

    @admin.action(description="Try the failed ones again", permissions=["view"])
    def retry(self, request: HttpRequest, selected: QuerySet[Delivery]) -> None:
        self.message_user(request, f"{outbox.retry(selected)} queued again.")


class ReceiverForm(forms.ModelForm):
    roles = forms.ModelMultipleChoiceField(
        Role.objects.all(),
        required=False,
        widget=forms.CheckboxSelectMultiple({"class": "sk-choices"}),
        help_text="A Slack or Teams chat hears of the reviews that go to these.",
    )


@admin.register(Receiver)
class ReceiverAdmin(AuditedAdmin):
    form = ReceiverForm
    list_display = ["name", "channel", "is_active"]
    readonly_fields = ["signing_secret"]
    actions = [rotate_secret]

    def get_fields(self, request: HttpRequest, obj: Receiver | None = None) -> list[str]:
        if obj and obj.channel == Channel.CALLBACK:
            return ["name", "signing_secret", "is_active"]
        signed = ["signing_secret"] if obj and obj.channel == Channel.WEBHOOK else []
        return ["name", "channel", "url", "roles", "events", *signed, "is_active"]

    def formfield_for_choice_field(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        chosen = [(each.value, each.label) for each in (Channel.SLACK, Channel.TEAMS, Channel.WEBHOOK)]
        return super().formfield_for_choice_field(db_field, request, choices=chosen, **kwargs)
