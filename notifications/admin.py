from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest

from accounts import rotation
from accounts.models import Role
from audit.modeladmin import AuditedAdmin
from core.db.transactions import atomic
from core.pages import ReadOnlyAdmin
from core.templatetags.payloads import moment
from core.variables import ENV_PREFIX
from notifications import outbox
from notifications.channels import webhook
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
        inactive = selected.filter(state=Delivery.State.FAILED, receiver__is_active=False)
        if names := sorted(set(inactive.values_list("receiver__name", flat=True))):
            self.message_user(request, f"Make these active first: {', '.join(names)}.", messages.WARNING)
        queued = outbox.retry(selected.exclude(receiver__is_active=False))
        self.message_user(request, f"{queued} queued again.")


class ReceiverForm(forms.ModelForm):
    roles = forms.ModelMultipleChoiceField(
        Role.objects.all(),
        required=False,
        widget=forms.CheckboxSelectMultiple({"class": "sk-choices"}),
        help_text="A Slack or Teams chat hears of the reviews that go to these.",
    )

    def clean_url(self) -> str:
        url: str = self.cleaned_data["url"]
        if url.startswith(ENV_PREFIX) and "url" in self.changed_data:
            raise forms.ValidationError("Only the configuration file can use env:.")
        return url


@admin.register(Receiver)
class ReceiverAdmin(AuditedAdmin):
    form = ReceiverForm
    list_display = ["name", "channel", "is_active"]
    readonly_fields = ["signing_secret"]
    actions = ["rotate_secret"]

    @admin.action(description="Rotate the signing secret", permissions=["change"])
    @atomic()
    def rotate_secret(self, request: Any, selected: QuerySet[Receiver]) -> None:
        webhook.keep_secrets(selected)
        rotation.rotate_secret(self, request, selected)
        self.message_user(request, "The old secret also signs for the next 24 hours.")

    def get_fields(self, request: HttpRequest, obj: Receiver | None = None) -> list[str]:
        if obj and obj.channel == Channel.CALLBACK:
            return ["name", "signing_secret", "is_active"]
        signed = ["signing_secret"] if obj and obj.channel == Channel.WEBHOOK else []
        return ["name", "channel", "url", "roles", "events", *signed, "is_active"]

    def formfield_for_choice_field(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        chosen = [(each.value, each.label) for each in (Channel.SLACK, Channel.TEAMS, Channel.WEBHOOK)]
        return super().formfield_for_choice_field(db_field, request, choices=chosen, **kwargs)
