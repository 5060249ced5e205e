"""The `since` and `until` of a list. Each is a day or a moment, and a day counts whole."""

from datetime import UTC, datetime, time
from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import dateparse, timezone


class Bound(forms.Field):
    def __init__(self, time_of_day: time, **options: Any) -> None:
        super().__init__(**options)
        self.time_of_day = time_of_day

    def to_python(self, value: Any) -> datetime | None:
        if not (text := (value or "").strip()):
            return None
        try:
            day = dateparse.parse_date(text)
            moment = datetime.combine(day, self.time_of_day) if day else datetime.fromisoformat(text)
            return (moment if moment.tzinfo else timezone.make_aware(moment)).astimezone(UTC)
        except (ValueError, OverflowError):
            raise forms.ValidationError("Give a day such as 2026-03-31, or a time in ISO 8601.") from None


class Period(forms.Form):
    since = Bound(time.min, required=False)
    until = Bound(time.max, required=False)

    def narrow(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        """Call this on a valid form."""
        bounds = {
            "created_at__gte": self.cleaned_data["since"],
            "created_at__lte": self.cleaned_data["until"],
        }
        return rows.filter(**{lookup: moment for lookup, moment in bounds.items() if moment})


class PeriodFilter(admin.ListFilter):
    """For a list whose own search form has the two dates."""

    title = "period"
    template = "pages/nothing.html"

    def __init__(self, request: HttpRequest, params: Any, *rest: Any) -> None:
        super().__init__(request, params, *rest)
        self.period = Period({name: params.pop(name)[-1] for name in Period.base_fields if name in params})

    def has_output(self) -> bool:
        return True

    def choices(self, changelist: Any) -> Any:
        return []

    def expected_parameters(self) -> list[str | None]:
        return list(Period.base_fields)

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if not self.period.is_valid():
            raise IncorrectLookupParameters
        return self.period.narrow(queryset)
