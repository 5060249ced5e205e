"""Applying a reviewer's edit to Python values, so that what runs is what was approved."""

import copy
from collections.abc import Iterator, Mapping
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any, get_args
from uuid import UUID

from secondkey import values

SPELLED_AS_TEXT = (date, time, UUID, PurePath)


def applied(approved: Any, original: Any, place: str, annotation: Any = None) -> Any:
    """What the edit left alone stays the same object, so no constructor or validator runs twice."""
    shown = values.to_json(original, place)
    if same(shown, approved):
        return original
    if approved is None or original is None:
        return _converted(approved, get_args(annotation) or [annotation])
    if _kind(shown) != _kind(approved):
        # Passing "false" for False would do the opposite of what the reviewer meant.
        raise TypeError(f"{place} was {_kind(shown)}, and cannot become {_kind(approved)}")
    if isinstance(approved, list):
        return _sequence(approved, original, place)
    if isinstance(approved, dict):
        return _record(approved, original, place)
    edited = _converted(approved, [type(original)])
    if isinstance(original, datetime) and (original.tzinfo is None) != (edited.tzinfo is None):
        raise ValueError(f"{place} must {'keep its' if original.tzinfo else 'have no'} time zone")
    return edited


def _converted(value: Any, types: Any) -> Any:
    for wanted in (each for each in types if isinstance(each, type) and value is not None):
        if issubclass(wanted, Enum):
            return wanted(values.plain(value))
        if isinstance(value, str) and issubclass(wanted, SPELLED_AS_TEXT):
            return wanted.fromisoformat(value) if issubclass(wanted, date | time) else wanted(value)
        if _kind(value) == "a number" and wanted is Decimal:
            return Decimal(value)
        if (
            _kind(value) == "a number"
            and wanted in (int, float)
            and abs(value) < 2**53
            and value == int(value)
        ):
            return wanted(value)
    return values.plain(value)


def _sequence(approved: list[Any], original: Any, place: str) -> Any:
    earlier = [(values.to_json(item, place), item) for item in original]
    items = []
    for index, value in enumerate(approved):
        # Items may have moved, so an untouched one is found by its value.
        nearest = earlier[index : index + 1] + earlier
        alike = [item for shown, item in nearest if same(shown, value)]
        alike = alike or [item for shown, item in nearest if _kind(shown) == _kind(value)]
        like = next(iter(alike or [item for _, item in nearest]), None)
        items.append(applied(value, copy.deepcopy(like), f"{place}[{index}]"))
    return type(original)(*items) if hasattr(original, "_fields") else type(original)(items)


def _record(approved: dict[str, Any], original: Any, place: str) -> Any:
    members = values.members_of(original) or {}
    edited = {key: applied(value, members.get(key), f"{place}.{key}") for key, value in approved.items()}
    if isinstance(original, Mapping):
        return edited
    if edited.keys() != members.keys():
        raise TypeError(f"the fields of {place} cannot be added to or removed")
    changed = {key: value for key, value in edited.items() if value is not members[key]}
    if hasattr(original, "model_copy"):
        return original.model_copy(update=changed)
    for key, value in changed.items():
        object.__setattr__(original, key, value)
    return original


def _kind(value: Any) -> str:
    kinds = [
        (bool, "true or false"),
        (str, "text"),
        (list, "a list"),
        (dict, "an object"),
        (type(None), "null"),
    ]
    return next((name for kind, name in kinds if isinstance(value, kind)), "a number")


def same(left: Any, right: Any) -> bool:
    """Equality that ignores key order and compares numbers by value. True is not 1."""
    if _kind(left) != _kind(right):
        return False
    if isinstance(left, dict):
        return left.keys() == right.keys() and all(same(left[key], right[key]) for key in left)
    if isinstance(left, list):
        return len(left) == len(right) and all(map(same, left, right))
    return bool(left == right)


def differences(before: Any, after: Any, path: str = "") -> Iterator[dict[str, Any]]:
    """Each change as `path`, `from` and `to`. An added value has no `from`, a removed one no `to`."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            place = f"{path}.{key}" if path else key
            if key not in after:
                yield {"path": place, "from": before[key]}
            elif key not in before:
                yield {"path": place, "to": after[key]}
            else:
                yield from differences(before[key], after[key], place)
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for index, (old, new) in enumerate(zip(before, after, strict=True)):
            yield from differences(old, new, f"{path}[{index}]")
    elif not same(before, after):
        yield {"path": path, "from": before, "to": after}
