import gc
from collections.abc import Callable
from typing import cast

from django.core.handlers.base import BaseHandler
from django.core.handlers.exception import convert_exception_to_response
from django.http import HttpRequest, HttpResponseBase

from core.db.transactions import memo_scope
from core.pages import number

LARGE_BYTES = 1_000_000
View = Callable[[HttpRequest], HttpResponseBase]


class _StraightToTheView(BaseHandler):
    _view_middleware = _template_response_middleware = _exception_middleware = ()


def free_large_payloads(get_response: View) -> View:
    """Collect garbage after a large request or reply, as the next request begins.

    Both can sit in reference cycles, and the collector's own schedule counts objects, not bytes.
    """
    is_due = False

    def middleware(request: HttpRequest) -> HttpResponseBase:
        nonlocal is_due
        if is_due:
            is_due = False
            gc.collect()
        response = get_response(request)
        size = number(str(request.META.get("CONTENT_LENGTH"))) + number(response.get("Content-Length") or "")
        is_due = is_due or size > LARGE_BYTES
        return response

    return middleware


def api_first(get_response: View) -> View:
    """The API has no cookies, sessions or pages, so it skips the middleware below this one."""

    def straight(request: HttpRequest) -> HttpResponseBase:
        request.get_host()  # Raises if the host is not in ALLOWED_HOSTS.
        with memo_scope():
            response = _StraightToTheView()._get_response(request)  # type: ignore[attr-defined]
        response["Content-Length"] = len(response.content)
        _break_cycles(response)
        return response

    api = cast(View, convert_exception_to_response(straight))
    return lambda request: (api if request.path.startswith("/api/v1/") else get_response)(request)


def _break_cycles(response: HttpResponseBase) -> None:
    """DRF's view, request and response refer to each other, and would wait for the garbage collector."""
    if context := getattr(response, "renderer_context", None):
        vars(context["view"]).clear()
        context["request"].parser_context.clear()
        context.clear()
