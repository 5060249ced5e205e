"""Shared ground for pages that wear the admin's theme."""

from collections.abc import Callable
from typing import Any, TypeVar

from django.contrib import admin
from django.core.exceptions import BadRequest
from django.http import Http404, HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from unfold.admin import ModelAdmin

from core import exactjson
from core.errors import NotFound

T = TypeVar("T")


def page(request: HttpRequest, template: str, *, status: int = 200, **context: Any) -> TemplateResponse:
    return TemplateResponse(request, template, admin.site.each_context(request) | context, status=status)


def typed(request: HttpRequest, name: str) -> str:
    return exactjson.storable(request.POST.get(name, "").replace("\r\n", "\n").strip())


def or_404(find: Callable[[], T]) -> T:
    try:
        return find()
    except NotFound:
        raise Http404 from None


class BaseAdmin(ModelAdmin):
    def lookup_allowed(self, lookup: str, value: Any, request: Any = None) -> bool:
        # Django allows any lookup on any local field, with which a hidden one can be guessed piece by piece.
        offered = {name.partition("__")[0] for name in self.list_filter if isinstance(name, str)}
        field, _, rest = lookup.partition("__")
        return field in offered and rest in ("exact", "id__exact", "isnull")

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if "%00" in request.META.get("QUERY_STRING", ""):
            raise BadRequest
        return super().changelist_view(request, extra_context)


class ReadOnlyAdmin(BaseAdmin):
    """For rows that only services write. No form can add, change or delete one."""

    actions: Any = None
    show_full_result_count = False

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False
