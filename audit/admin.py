from django.contrib import admin

from audit.models import Event
from core.pages import ReadOnlyAdmin
from core.templatetags.payloads import moment, payload


@admin.register(Event)
class EventAdmin(ReadOnlyAdmin):
    list_display = ["time", "type", "actor_name", "subject"]
    list_filter = ["subject_type", "actor_kind"]
    search_fields = ["=subject_id", "=actor_name", "^type"]
    search_help_text = "A subject's id, an actor or an event type"
    ordering = ["-pk"]
    fields = ["time", "type", "actor_name", "actor_kind", "subject", "details"]

    @admin.display(ordering="pk")
    def time(self, event: Event) -> str:
        return moment(event.created_at)

    def subject(self, event: Event) -> str:
        return f"{event.subject_type} {event.subject_id}"

    def details(self, event: Event) -> str:
        return payload(event.data)
