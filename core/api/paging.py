from itertools import accumulate
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from rest_framework import exceptions
from rest_framework.pagination import CursorPagination
from rest_framework.request import Request
from rest_framework.response import Response

from core.errors import Invalid


class NewestFirst(CursorPagination):
    ordering: Any = ("-created_at", "-pk")
    page_size = 50
    page_size_query_param = "limit"
    max_page_size = 200
    room: int | None = None  # In rows, once their sizes have cut the page short.

    def paginate_queryset(self, queryset: Any, request: Request, view: Any = None) -> list[Any] | None:
        try:
            if "size" in queryset.query.annotations:
                return self._page_that_fits(queryset, request, view)
            return super().paginate_queryset(queryset, request, view)
        except (exceptions.NotFound, ValidationError, ValueError, OverflowError):
            raise Invalid.at("cursor", "Not a cursor that this list gave out.") from None

    def get_page_size(self, request: Request) -> int | None:
        return self.room or super().get_page_size(request)

    def _page_that_fits(self, queryset: Any, request: Request, view: Any) -> list[Any]:
        """Rows with a `size` fill a page up to the size of the largest request. It holds at least one."""
        keys = queryset.values(*(name.lstrip("-") for name in self.ordering))
        page: Any = super().paginate_queryset(keys, request, view)
        rows = queryset.filter(pk__in=[row["pk"] for row in page]).order_by(*self.ordering)
        totals = accumulate(rows.values_list("size", flat=True))
        room = max(sum(total <= settings.SECONDKEY_MAX_BODY_BYTES for total in totals), 1)
        if room < len(page):
            self.room = room
            page = super().paginate_queryset(keys, request, view)
        return list(rows.filter(pk__in=[row["pk"] for row in page]))

    def get_paginated_response(self, data: Any) -> Response:
        return Response({"results": data, "next": self.get_next_link()})

    def get_paginated_response_schema(self, schema: dict[str, Any]) -> dict[str, Any]:
        following = {"type": "string", "format": "uri", "nullable": True}
        return {
            "type": "object",
            "required": ["results", "next"],
            "properties": {"results": schema, "next": following},
        }


class OldestFirst(NewestFirst):
    ordering = ("pk",)
    page_size = 200
