"""Events that the admin keeps from one reader, such as a report on their own listing."""

from collections.abc import Callable
from typing import Any

from django.db.models import Q, QuerySet

from audit.models import Event

Rule = Callable[[Any], Q]  # Takes the reader, and matches the events that they may not see.

_rules: list[Rule] = []


def register(rule: Rule) -> Rule:
    _rules.append(rule)
    return rule


def readable_types(reader: Any, types: list[str]) -> list[str]:
    """Without those of which this reader may see no event, since a menu would give them away."""
    withheld = {
        each for rule in _rules for each in Event.objects.filter(rule(reader)).values_list("type", flat=True)
    }
    readable = readable_by(reader, Event.objects.all())
    return [each for each in types if each not in withheld or readable.filter(type=each).exists()]


def readable_by(reader: Any, events: QuerySet[Event]) -> QuerySet[Event]:
    for rule in _rules:
        events = events.exclude(rule(reader))
    return events
