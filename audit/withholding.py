"""Events that the admin keeps from one reader, because they would tell that reader who reported them."""

from collections.abc import Callable
from typing import Any

from django.db.models import Q, QuerySet

from audit.models import Event

Rule = Callable[[Any], Q]  # Takes the reader, and matches the events that they may not see.

_rules: list[Rule] = []


def register(rule: Rule) -> Rule:
    _rules.append(rule)
    return rule


def readable_by(reader: Any, events: QuerySet[Event]) -> QuerySet[Event]:
    for rule in _rules:
        events = events.exclude(rule(reader))
    return events
