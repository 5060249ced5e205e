from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, path
from django.utils.html import format_html

from accounts import rotation
from accounts.models import Role
from audit.modeladmin import AuditedAdmin
from core.db.transactions import atomic
from core.errors import Conflict
from core.pages import ReadOnlyAdmin
from core.templatetags.payloads import moment
from core.variables import ENV_PREFIX
from notifications import pages, receivers
from notifications.channels import webhook
from notifications.models import Channel, Delivery, Receiver


@admin.register(Delivery)
class DeliveryAdmin(ReadOnlyAdmin):
    list_display = ["queued", "notice", "channel", "to", "status", "attempts", "error"]
    list_filter = ["state", "channel"]
    list_select_related = ["recipient", "receiver"]
    ordering = ["-created_at"]
    actions = ["retry"]

    def get_urls(self) -> list[URLPattern]:
        view, name = self.admin_site.admin_view, "notifications_delivery"
        return [
            path("", view(self.changelist_view), name=f"{name}_changelist"),
            path("<uuid:delivery_id>/change/", view(pages.delivery_page), name=f"{name}_change"),
            path("<uuid:delivery_id>/progress/", view(pages.progress), name=f"{name}_progress"),
        ]

    @admin.display(ordering="created_at")
    def queued(self, delivery: Delivery) -> str:
        return moment(delivery.created_at)

    def to(self, delivery: Delivery) -> str:
        return str(delivery.recipient or delivery.receiver)

    @admin.display(ordering="state")
    def status(self, delivery: Delivery) -> str:
        style = pages.STYLES.get(delivery.status, "")
        return format_html('<span class="sk-badge sk-{}">{}</span>', style, delivery.status)

    @admin.action(description="Try again now", permissions=["view"])
    def retry(self, request: HttpRequest, selected: QuerySet[Delivery]) -> None:
        pages.retry(request, selected)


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

    def clean(self) -> None:
        super().clean()
        given = self.cleaned_data
        if "channel" not in given:
            return
        is_webhook, roles = given["channel"] == Channel.WEBHOOK, given.get("roles") or []
        draft = Receiver(**{name: given.get(name, "") for name in ("channel", "url", "events", "is_active")})
        for fault in receivers.faults_of(draft, roles):
            self.add_error(fault.path, str(fault._replace(path="")))
        if is_webhook and roles and "roles" in self.changed_data:
            self.add_error("roles", "A webhook gets the events of every role. Choose them under Events.")
        if not is_webhook and draft.events and "events" in self.changed_data:
            self.add_error("events", "A chat gets only the new reviews of its roles. Leave this empty.")


@admin.register(Receiver)
class ReceiverAdmin(AuditedAdmin):
    form = ReceiverForm
    list_display = ["name", "channel", "hears_of", "is_active"]
    change_form_outer_before_template = "notifications/test_button.html"
    readonly_fields = ["signing_secret"]
    actions = ["send_test", "rotate_secret"]

    def hears_of(self, receiver: Receiver) -> str:
        if fault := next(receivers.faults_of(receiver, receiver.role_names), None):
            return format_html('<span class="sk-error">{}</span>', fault.message)
        return ", ".join(receiver.patterns if receiver.channel == Channel.WEBHOOK else receiver.role_names)

    @admin.action(description="Send a test", permissions=["change"])
    def send_test(self, request: HttpRequest, selected: QuerySet[Receiver]) -> HttpResponse | None:
        queued = []
        for receiver in selected:
            try:
                queued.append(receivers.send_test(receiver))
            except Conflict as refusal:
                self.message_user(request, refusal.detail, messages.WARNING)
        if len(queued) > 1:
            return redirect("admin:notifications_delivery_changelist")
        return redirect(queued[0]) if queued else None

    def response_post_save_add(self, request: HttpRequest, obj: Receiver) -> HttpResponse:
        """Its page has the signing secret, and the test."""
        return redirect("admin:notifications_receiver_change", obj.pk)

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
