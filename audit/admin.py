from typing import Any

from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.core.exceptions import BadRequest
from django.http import HttpRequest, StreamingHttpResponse
from django.urls import URLPattern, re_path

from audit import export
from audit.models import Event
from core.pages import ReadOnlyAdmin, for_administrators
from core.templatetags.payloads import moment, payload


@admin.register(Event)
class EventAdmin(ReadOnlyAdmin):
    list_display = ["time", "type", "actor_name", "subject"]
    list_filter = ["created_at", "subject_type", "actor_kind"]
    list_before_template = "audit/export.html"
    search_fields = ["=subject_id", "=actor_name", "type", "data"]
    search_help_text = "A subject's id, an actor, a type, or any detail"
    ordering = ["-pk"]
    fields = ["time", "type", "actor_name", "actor_kind", "subject", "details"]

    def get_urls(self) -> list[URLPattern]:
        download = self.admin_site.admin_view(for_administrators(self.download))
        return [re_path(r"^export\.(csv|jsonl)$", download), *super().get_urls()]

    def download(self, request: HttpRequest, format: str) -> Any:
        try:
            events = self.get_changelist_instance(request).get_queryset(request)
        except (IncorrectLookupParameters, ValueError):
            raise BadRequest from None
        headers = {"Content-Disposition": f'attachment; filename="audit.{format}"'}
        return StreamingHttpResponse(
            export.lines(events, format), export.MEDIA_TYPES[format], headers=headers
        )

    @admin.display(ordering="pk")
    def time(self, event: Event) -> str:
        return moment(event.created_at)

    def subject(self, event: Event) -> str:
        return f"{event.subject_type} {event.subject_id}"

    def details(self, event: Event) -> str:
        return payload(event.data)
