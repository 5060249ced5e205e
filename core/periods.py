"""The `since` and `until` of a list. Each is a day or a moment, and a day counts whole."""

from datetime import UTC, datetime, time
from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.core.management import CommandError, CommandParser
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

    def narrow(self, rows: QuerySet[Any], column: str = "created_at") -> QuerySet[Any]:
        """Call this on a valid form."""
        bounds = {
            f"{column}__gte": self.cleaned_data["since"],
            f"{column}__lte": self.cleaned_data["until"],
        }
        return rows.filter(**{lookup: moment for lookup, moment in bounds.items() if moment})


class OrderedPeriod(Period):
    """For an export, where an empty file would hide that the dates were swapped."""

    def clean(self) -> None:
        since, until = self.cleaned_data.get("since"), self.cleaned_data.get("until")
        if since and until and until < since:
            self.add_error("until", "The period ends before it begins.")

    @staticmethod
    def add_arguments(parser: CommandParser) -> None:
        parser.add_argument("--since", metavar="YYYY-MM-DD", help="The first day in UTC, or a time.")
        parser.add_argument("--until", metavar="YYYY-MM-DD", help="The last day in UTC, or a time.")

    @classmethod
    def from_options(cls, options: dict[str, Any]) -> "OrderedPeriod":
        period = cls({name: str(options[name] or "") for name in cls.base_fields})
        if not period.is_valid():
            raise CommandError(" ".join(f"--{name}: {errors[0]}" for name, errors in period.errors.items()))
        return period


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
