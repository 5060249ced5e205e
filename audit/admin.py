import re
from typing import Any

from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.core.exceptions import BadRequest
from django.db.models import QuerySet
from django.http import HttpRequest, StreamingHttpResponse
from django.urls import URLPattern, re_path
from unfold.paginator import InfinitePaginator

from audit import export, withholding
from audit.models import Event
from core.api.routing import UUID_PATTERN
from core.pages import ReadOnlyAdmin, for_readers_of_everything
from core.templatetags.payloads import moment, payload


class ChoicesFilter(admin.SimpleListFilter):
    """Django's own would read the whole trail to find the values."""

    values: str

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(value, value) for value in self.values.split()]

    def queryset(self, request: HttpRequest, events: QuerySet[Event]) -> QuerySet[Event]:
        return events.filter(**{str(self.parameter_name): value}) if (value := self.value()) else events


class SubjectFilter(ChoicesFilter):
    title = "subject type"
    parameter_name = "subject_type"
    values = """
        agent database grant installation key listing policyversion pulse receiver review role run stop
        submission tool user version workflow
    """


class ActorFilter(ChoicesFilter):
    title = "actor kind"
    parameter_name = "actor_kind"
    values = "agent command grant memory person provider rule system timeout workflow"


@admin.register(Event)
class EventAdmin(ReadOnlyAdmin):
    list_display = ["time", "type", "actor_name", "subject"]
    list_filter = ["created_at", SubjectFilter, ActorFilter]
    paginator = InfinitePaginator
    list_before_template = "audit/export.html"
    search_fields = ["=subject_id", "=actor_name", "type", "data", "text"]
    search_help_text = "A subject's id, an actor, a type, or any detail"
    ordering = ["-pk"]
    sortable_by = ["time"]
    fields = ["time", "type", "actor_name", "actor_kind", "subject", "details"]

    def get_urls(self) -> list[URLPattern]:
        download = self.admin_site.admin_view(for_readers_of_everything(self.download))
        return [re_path(r"^export\.(csv|jsonl)$", download), *super().get_urls()]

    def has_module_permission(self, request: Any) -> bool:
        return getattr(request.user, "reads_everything", False)

    def has_view_permission(self, request: Any, obj: Any = None) -> bool:
        return self.has_module_permission(request)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Event]:
        return withholding.readable_by(request.user, super().get_queryset(request))

    def get_search_results(self, request: HttpRequest, events: Any, term: str) -> tuple[Any, bool]:
        # A review's or a run's id is found by the index. Any other search reads the trail.
        if re.fullmatch(UUID_PATTERN, subject := term.strip().lower()):
            about = events.filter(subject_id=subject)
            if about.exists():
                return about, False
        return super().get_search_results(request, events, term)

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
        return payload(event.details)
