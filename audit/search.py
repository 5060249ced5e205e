"""Narrowing the audit trail. No index holds its words, so a search for one reads a stretch at a time."""

import re
from typing import Any, NamedTuple

from django import forms
from django.contrib.auth import get_user_model
from django.db.models import Q, QuerySet

from audit.models import Choice, Event
from core import names
from core.api.routing import UUID_PATTERN
from core.periods import OrderedPeriod

PAGE_SIZE = 100
STRETCH = 100_000
MOST_WORDS = 10
ID_START = re.compile(r"[0-9a-f]{6,8}|[0-9a-f]{8}-[0-9a-f-]{0,26}")
LOWEST_ID, HIGHEST_ID = "00000000-0000-0000-0000-000000000000", "ffffffff-ffff-ffff-ffff-ffffffffffff"
SEARCHED = ("type", "actor_name", "data", "text")


class Page(NamedTuple):
    events: list[Event]
    older_than: int | None  # Where the next page begins.
    read_back_to: Event | None = None  # Set if the search stopped before the page was full.


class Filters(OrderedPeriod):
    q = forms.CharField(required=False, max_length=500)
    type = forms.CharField(required=False)
    subject_type = forms.CharField(required=False)
    subject = forms.CharField(required=False)
    actor_kind = forms.CharField(required=False)
    actor = forms.CharField(required=False)
    before = forms.IntegerField(required=False, min_value=1, max_value=2**63 - 1)

    def matching(self, events: QuerySet[Event]) -> QuerySet[Event]:
        """All that match, however long it takes to find them."""
        events, words = self._split(events)
        return events.filter(words)

    def page(self, events: QuerySet[Event]) -> Page:
        events, words = self._split(events.order_by("-pk"))
        if before := self.cleaned_data["before"]:
            events = events.filter(pk__lt=before)
        ends = list(events.values_list("pk", flat=True)[STRETCH - 1 : STRETCH + 1]) if words else []
        last = ends[0] if len(ends) == 2 else None
        found = list(events.filter(words, pk__gte=last or 0)[: PAGE_SIZE + 1])
        if len(found) > PAGE_SIZE:
            return Page(found[:PAGE_SIZE], found[PAGE_SIZE - 1].pk)
        return Page(found, last, Event.objects.get(pk=last) if last else None)

    def _split(self, events: QuerySet[Event]) -> tuple[QuerySet[Event], Q]:
        """The events that pass the quick tests, and the slow test for words."""
        given = self.cleaned_data
        exact = {column: given[column] for column in Choice.COLUMNS} | {"subject_id": given["subject"]}
        events = self.narrow(events).filter(**{column: value for column, value in exact.items() if value})
        if given["actor"]:
            events = events.filter(_is_by(given["actor"]))
        if ids := _subjects_named(given["q"].lower()):
            return events.filter(subject_id__in=ids), Q()
        return events, Q(*map(_holds, given["q"].split()[:MOST_WORDS]))


def choices(column: str) -> list[str]:
    sealed = Choice.objects.filter(column=column).values_list("value", flat=True)
    latest = Event.objects.filter(sealed=False).order_by().values_list(column, flat=True).distinct()
    return sorted({*sealed, *latest})


def _subjects_named(text: str) -> list[str]:
    """By a whole id, an address that has one, or the start of one."""
    if whole := re.search(UUID_PATTERN, text):
        about = Q(subject_id=whole[0])
    elif ID_START.fullmatch(text):
        # A range can use the index in any collation, which `startswith` alone cannot.
        ends = [text + bound[len(text) :] for bound in (LOWEST_ID, HIGHEST_ID)]
        about = Q(subject_id__range=ends, subject_id__startswith=text)
    else:
        return []
    return list(Event.objects.filter(about).order_by().values_list("subject_id", flat=True).distinct())


def _holds(word: str) -> Q:
    people = [str(pk) for pk, *known_as in _people() if names.fold(word) in names.fold(" ".join(known_as))]
    anywhere = Q(subject_id=word) | Q(subject_type="user", subject_id__in=people)
    anywhere |= Q(actor_kind="person", actor_id__in=people)
    for column in SEARCHED:
        anywhere |= _in_any_case(column, word)
    return anywhere


def _is_by(name: str) -> Q:
    """A person counts under any name that they have had."""
    people = [str(pk) for pk, *known_as in _people() if names.fold(name) in map(names.fold, known_as)]
    return _in_any_case("actor_name", name, whole=True) | Q(actor_kind="person", actor_id__in=people)


def _in_any_case(column: str, text: str, *, whole: bool = False) -> Q:
    if text.isascii():
        return Q(**{f"{column}__{'iexact' if whole else 'icontains'}": text})
    # SQLite's LIKE knows only the letters A to Z.
    return Q(**{f"{column}__iregex": f"^{re.escape(text)}$" if whole else re.escape(text)})


def _people() -> QuerySet[Any, Any]:
    return get_user_model().objects.values_list("pk", "username", "name", "email")
