from typing import Any

from django.contrib import admin
from django.core.exceptions import BadRequest
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.urls import URLPattern, re_path
from django.utils.decorators import method_decorator
from django.utils.html import format_html

from audit import export, naming, search, withholding
from audit.models import Event, Link
from core.display import one_line
from core.pages import ReadOnlyAdmin, for_readers_of_everything, page
from core.templatetags.payloads import exposed, moment, payload


@admin.register(Event)
class EventAdmin(ReadOnlyAdmin):
    fields = [
        "time",
        "type",
        "actor_name",
        "actor_kind",
        "subject",
        "what_was_recorded",
        "place_in_the_chain",
    ]

    def get_urls(self) -> list[URLPattern]:
        download = self.admin_site.admin_view(self.download)
        return [re_path(r"^export\.(csv|jsonl)$", download, name="audit_export"), *super().get_urls()]

    def has_module_permission(self, request: Any) -> bool:
        return getattr(request.user, "reads_everything", False)

    def has_view_permission(self, request: Any, obj: Any = None) -> bool:
        return self.has_module_permission(request)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Event]:
        return withholding.readable_by(request.user, super().get_queryset(request))

    @method_decorator(for_readers_of_everything)
    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        """Not Django's list, which counts pages from the start and reads the whole trail to search it."""
        form = search.Filters(request.GET)
        found = form.page(self.get_queryset(request)) if form.is_valid() else search.Page([], None)
        subjects = naming.subjects_of(found.events)
        return page(
            request,
            "audit/trail.html",
            status=400 if form.errors else 200,
            title="Audit trail",
            form=form,
            found=found,
            rows=[
                (event, subject, _gist(event)) for event, subject in zip(found.events, subjects, strict=True)
            ],
            menus=_menus(request),
            stretch=f"{search.STRETCH:,}",
        )

    @method_decorator(for_readers_of_everything)
    def download(self, request: HttpRequest, format: str) -> Any:
        if not (form := search.Filters(request.GET)).is_valid():
            raise BadRequest
        lines = export.lines(form.matching(self.get_queryset(request)), format)
        headers = {"Content-Disposition": f'attachment; filename="audit.{format}"'}
        return StreamingHttpResponse(lines, export.MEDIA_TYPES[format], headers=headers)

    def time(self, event: Event) -> str:
        return moment(event.created_at)

    def subject(self, event: Event) -> str:
        [(kind, name, url)] = naming.subjects_of([event])
        shown = (
            format_html('<a class="sk-link" href="{}">{}</a>', url, exposed(name)) if url else exposed(name)
        )
        return format_html("{} {}", kind, shown)

    def what_was_recorded(self, event: Event) -> str:
        return payload(event.details) if event.details else "Nothing more"

    def place_in_the_chain(self, event: Event) -> str:
        link = Link.objects.filter(event_id=event.pk).first()
        return format_html('<span class="sk-text">{}</span>', link or "It is not sealed yet.")


def _menus(request: HttpRequest) -> list[tuple[Any, ...]]:
    menus, types = [], withholding.readable_types(request.user, search.choices("type"))
    for column, label in [("type", "event"), ("subject_type", "subject"), ("actor_kind", "kind of actor")]:
        values = {*(types if column == "type" else search.choices(column)), request.GET.get(column, "")} - {
            ""
        }
        named = [(each, naming.kind_of(each) if column == "subject_type" else each) for each in values]
        menus.append((column, label, sorted(named, key=lambda choice: choice[1]), request.GET.get(column)))
    return menus


def _gist(event: Event) -> str:
    details = event.details
    if details.get("text_removed"):
        return "Its text was removed."
    return one_line(details.get("reason") or ", ".join(details.get("now") or ()), 120)
