from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.utils.html import format_html

from accounts.models import Role
from audit.modeladmin import AuditedAdmin
from core.pages import ReadOnlyAdmin
from slack_app import channels, matching
from slack_app.models import SlackAccount, SlackChannel


class ChannelForm(forms.ModelForm):
    roles = forms.ModelMultipleChoiceField(
        Role.objects.all(),
        widget=forms.CheckboxSelectMultiple({"class": "sk-choices"}),
        help_text="It gets the reviews that go to these.",
    )


@admin.register(SlackChannel)
class SlackChannelAdmin(AuditedAdmin):
    form = ChannelForm
    fields = ["name", "roles", "show_details", "direct_messages", "is_active"]
    list_display = ["name", "hears_of", "show_details", "direct_messages", "is_active", "last_error"]
    save_with = staticmethod(channels.save)

    def hears_of(self, channel: SlackChannel) -> str:
        return ", ".join(channel.role_names)

    def last_error(self, channel: SlackChannel) -> str:
        failing = channel.posts.filter(due_at__isnull=False).exclude(error="").order_by("created_at").last()
        return format_html('<span class="sk-error">{}</span>', failing.error) if failing else ""


@admin.register(SlackAccount)
class SlackAccountAdmin(ReadOnlyAdmin):
    list_display = ["person", "link", "direct_messages"]
    list_display_links = None
    list_select_related = ["person"]
    actions = ["undo_link"]

    def link(self, account: SlackAccount) -> str:
        if member_id := matching.linked_member(account.person):
            return f"Linked to {member_id}"
        return "Undone" if account.is_undone else account.problem or "Not linked yet"

    @admin.display(boolean=True)
    def direct_messages(self, account: SlackAccount) -> bool:
        return account.wants_messages

    @admin.action(description="Undo the link", permissions=["view"])
    def undo_link(self, request: Any, selected: QuerySet[SlackAccount]) -> None:
        for account in selected:
            matching.undo_link(account.person, actor=request.user.actor)
        self.message_user(request, "Undone. Each of them can allow a new link from their own menu.")
