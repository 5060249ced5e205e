"""Helpers for pages that use the admin's theme."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, TypeVar

from django.contrib import admin
from django.core.exceptions import BadRequest, PermissionDenied
from django.forms import BaseForm
from django.http import Http404, HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from unfold.admin import ModelAdmin

from core import exactjson
from core.errors import Fault, NotFound, Problem
from core.periods import Period, PeriodFilter

T = TypeVar("T")


def page(request: HttpRequest, template: str, *, status: int = 200, **context: Any) -> TemplateResponse:
    return TemplateResponse(request, template, admin.site.each_context(request) | context, status=status)


def typed(request: HttpRequest, name: str) -> str:
    return exactjson.storable(request.POST.get(name, "").replace("\r\n", "\n").strip())


def number(text: str) -> int:
    """Parse an id or a number from a URL. Anything invalid gives 0, which matches no row."""
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 10 else 0


def or_404(find: Callable[[], T]) -> T:
    try:
        return find()
    except NotFound:
        raise Http404 from None


@contextmanager
def errors_on(form: BaseForm, field: str | None) -> Iterator[None]:
    """Turn a service's error into a form error, so that the view shows the form again."""
    try:
        yield
    except Problem as problem:
        form.add_error(field, [str(fault) for fault in problem.faults] or problem.detail)


@contextmanager
def errors_at_fields(form: BaseForm, **fields: str) -> Iterator[None]:
    """As `errors_on`, but each fault goes to the field that its path names. `fields` maps other paths."""
    try:
        yield
    except Problem as problem:
        for fault in problem.faults or [Fault("", problem.detail)]:
            if (field := fields.get(fault.path, fault.path)) in form.fields:
                form.add_error(field, str(fault._replace(path="")))
            else:
                form.add_error(None, str(fault))


def for_administrators(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    @wraps(view)
    def checked(request: Any, *args: Any, **kwargs: Any) -> HttpResponse:
        if not request.user.is_superuser:
            raise PermissionDenied
        return view(request, *args, **kwargs)

    return checked


def for_readers_of_everything(view: Callable[..., Any]) -> Callable[..., Any]:
    """For administrators and auditors."""

    @wraps(view)
    def checked(request: Any, *args: Any, **kwargs: Any) -> Any:
        if not request.user.reads_everything:
            raise PermissionDenied
        return view(request, *args, **kwargs)

    return checked


class BaseAdmin(ModelAdmin):
    def lookup_allowed(self, lookup: str, value: Any, request: Any = None) -> bool:
        # Django allows any lookup on a local field, so someone could guess a hidden value piece by piece.
        offered = {name.partition("__")[0] for name in self.list_filter if isinstance(name, str)}
        own = {getattr(each, "parameter_name", None) for each in self.list_filter}
        own |= set(Period.base_fields) if PeriodFilter in self.list_filter else set()
        field, _, rest = lookup.partition("__")
        return lookup in own or (field in offered and rest in ("exact", "id__exact", "isnull", "gte", "lt"))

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
