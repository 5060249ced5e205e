"""What events are about, by name: "Rita Okafor (rita)" instead of "user 5"."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from django.apps import apps
from django.core.exceptions import ValidationError

from audit.models import Event
from core import payloads
from core.display import one_line

HAS_A_PAGE = ("review", "run", "workflow")  # Whoever reads the trail may open these.
NOT_A_ROW = {"pulse": "server"}


class Subject(NamedTuple):
    kind: str
    name: str
    url: str = ""


def kind_of(subject_type: str) -> str:
    model = _model(subject_type)
    return NOT_A_ROW.get(subject_type) or (str(model._meta.verbose_name) if model else subject_type)


def subjects_of(events: Sequence[Event]) -> list[Subject]:
    """One for each event, with a query for each type of subject."""
    wanted = defaultdict(set)
    for event in events:
        wanted[event.subject_type].add(event.subject_id)
    rows = {kind: _rows(kind, ids) for kind, ids in wanted.items()}
    kinds = {kind: kind_of(kind) for kind in wanted}
    return [
        _named(each, kinds[each.subject_type], rows[each.subject_type].get(each.subject_id))
        for each in events
    ]


def _named(event: Event, kind: str, row: Any) -> Subject:
    if row is None:
        return Subject(kind, event.data.get("of", event.subject_id))
    name = one_line(str(row), 80)
    if event.subject_type == "user" and row.name:
        name = f"{row.name} ({name})"
    elif event.subject_type == "review":
        name = f"{one_line(row.tool, 40)} {event.subject_id[:8]}"
    return Subject(kind, name, row.get_absolute_url() if event.subject_type in HAS_A_PAGE else "")


def _rows(subject_type: str, ids: set[str]) -> dict[str, Any]:
    model = _model(subject_type)
    if model and subject_type not in NOT_A_ROW:
        with suppress(ValueError, ValidationError):  # The ids are those of a model that is gone.
            rows = model._default_manager.filter(pk__in=ids).defer(*payloads.columns(model, payloads.LARGE))
            return {str(row.pk): row for row in rows}
    return {}


def _model(subject_type: str) -> Any:
    return next((model for model in apps.get_models() if model._meta.model_name == subject_type), None)
