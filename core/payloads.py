"""Which columns hold a payload: content that came from an agent, a person or a tool.

A model declares that once, on the field. Retention, masking, lists and the payload hash all read it here.

    reasoning = payload(models.TextField(blank=True), LARGE, MASKED)
    level = kept(models.TextField(blank=True))
"""

from enum import Enum, auto
from functools import cache
from typing import Any, NamedTuple, TypeVar

from django.db.models import Field, Model

AnyField = TypeVar("AnyField", bound="Field[Any, Any]")


class Handling(Enum):
    LARGE = auto()  # Lists do not load it.
    MASKED = auto()  # It can repeat a secret, which is hidden from people.
    HASHED = auto()  # A review's `payload_hash` covers it. The order of the fields matters.
    BACKGROUND = auto()  # A reviewer reads it beside the arguments.


LARGE, MASKED, HASHED, BACKGROUND = Handling
_EMPTY = object()


class _Payload(NamedTuple):
    handling: tuple[Handling, ...]
    purged_to: Any


def payload(field: AnyField, *handling: Handling, purged_to: Any = _EMPTY) -> AnyField:
    """Retention replaces this column's value with `purged_to`, or else with the field's default."""
    vars(field)["payload"] = _Payload(handling, field.get_default() if purged_to is _EMPTY else purged_to)
    return field


def kept(field: AnyField) -> AnyField:
    """This text or JSON column is part of the record, so retention leaves it."""
    vars(field)["payload"] = None
    return field


def is_declared(field: "Field[Any, Any]") -> bool:
    return "payload" in vars(field)


def columns(model: type[Model], handling: Handling) -> tuple[str, ...]:
    """In the order of the model's fields."""
    return _columns(model._meta, handling)


@cache
def _columns(meta: Any, handling: Handling) -> tuple[str, ...]:
    model = meta.model
    return tuple(name for name, declared in _payloads(model).items() if handling in declared.handling)


def purged_values(model: type[Model]) -> dict[str, Any]:
    """The arguments of an `update()` that removes every payload."""
    return {name: declared.purged_to for name, declared in _payloads(model).items()}


def _payloads(model: type[Model]) -> dict[str, _Payload]:
    return {field.name: declared for field in model._meta.fields if (declared := vars(field).get("payload"))}
