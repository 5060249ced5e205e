"""Applying a reviewer's edit to Python values, so that what runs is what was approved."""

import copy
from collections.abc import Iterator, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any, get_args
from uuid import UUID

from secondkey import durations, hints, values

BUILT_FROM_TEXT = (UUID, PurePath, *values.ADDRESSES)


def applied(approved: Any, original: Any, place: str, annotation: Any = None, *, parsed: Any = None) -> Any:
    """What the edit left alone stays the same object. What it changed has exactly the approved value.

    `parsed` is the edit as Pydantic read it. It only supplies types, since a validator may have changed it.
    """
    shown = values.to_json(original, place)
    if same(shown, approved):
        return original
    if approved is None:
        return None
    if hints.bare(annotation) is Any:
        parsed = None  # Pydantic only passed it through, so the original knows the type better.
    if isinstance(parsed, Decimal) and kind_of(approved) == "a number":
        return Decimal(approved)  # With its trailing zeros.
    if values.is_secret(parsed) or values.is_secret(original):
        return _secret(approved, original if parsed is None else parsed, place)
    if parsed is not None and not _is_same_container(original, parsed):
        return _checked_time_zone(applied(approved, parsed, place), original, place)
    if original is None:
        return _converted(approved, get_args(hints.bare(annotation)) or [hints.bare(annotation)])
    if kind_of(shown) != kind_of(approved):
        # Passing "false" for False would do the opposite of what the reviewer meant.
        raise TypeError(f"{place} was {kind_of(shown)}, and cannot become {kind_of(approved)}")
    if isinstance(approved, list):
        return _sequence(approved, original, place, annotation, parsed)
    if isinstance(approved, dict):
        return _record(approved, original, place, annotation, parsed)
    if values.is_url(original):
        return type(original)(approved)
    return _checked_time_zone(_converted(approved, [type(original)]), original, place)


def unmasked(approved: Any, original: Any) -> Any:
    """`approved` as Pydantic can read it, with the real value of each secret that it left masked."""
    if values.is_secret(original):
        return original.get_secret_value() if approved == values.MASK else approved
    if getattr(original, "__pydantic_root_model__", False) and isinstance(approved, dict):
        return unmasked(approved.get("root"), original.root)
    if isinstance(approved, dict):
        members = _members(original)
        return {key: unmasked(value, members.get(key)) for key, value in approved.items()}
    if isinstance(approved, list) and isinstance(values.to_json(original, "value"), list):
        return list(map(unmasked, approved, _counterparts(approved, original, "the list")))
    return approved


def _is_same_container(original: Any, parsed: Any) -> bool:
    """Whether the edit can be made inside `original`, which keeps the rest of it."""
    if isinstance(parsed, list | tuple):
        return isinstance(original, list | tuple)
    return values.members_of(parsed) is not None and isinstance(original, type(parsed))


def _secret(approved: Any, like: Any, place: str) -> Any:
    if approved == values.MASK:
        raise ValueError(f"{place} is masked, and the secret that it stands for is not known")
    if not values.is_secret(like):
        return applied(approved, like, place)
    return type(like)(applied(approved, like.get_secret_value(), place))


def _checked_time_zone(edited: Any, original: Any, place: str) -> Any:
    are_times = isinstance(original, datetime) and isinstance(edited, datetime)
    if are_times and (original.tzinfo is None) != (edited.tzinfo is None):
        raise ValueError(f"{place} must {'keep its' if original.tzinfo else 'have no'} time zone")
    return edited


def _converted(value: Any, types: Any) -> Any:
    for wanted in (each for each in types if isinstance(each, type)):
        if issubclass(wanted, Enum):
            members = (each for each in wanted if same(values.to_json(each, "member"), value))
            return next(members, None) or wanted(values.plain(value))
        if isinstance(value, str):
            if issubclass(wanted, date | time):
                return wanted.fromisoformat(value)
            if issubclass(wanted, timedelta):
                return durations.from_text(value)
            if issubclass(wanted, BUILT_FROM_TEXT):
                return wanted(value)
            if wanted is bytes:
                return value.encode()
        elif kind_of(value) == "a number":
            if wanted is Decimal:
                return Decimal(value)
            if wanted in (int, float) and abs(value) < 2**53 and value == int(value):
                return wanted(value)
    return values.plain(value)


def _sequence(approved: list[Any], original: Any, place: str, annotation: Any, parsed: Any) -> Any:
    parts = parsed if parsed is not None and len(parsed) == len(approved) else [None] * len(approved)
    rows = zip(approved, _counterparts(approved, original, place), parts, strict=True)
    items = [
        applied(
            value, copy.deepcopy(like), f"{place}[{index}]", hints.of_part(annotation, index), parsed=part
        )
        for index, (value, like, part) in enumerate(rows)
    ]
    return type(original)(*items) if hasattr(original, "_fields") else type(original)(items)


def _counterparts(approved: list[Any], original: Any, place: str) -> Iterator[Any]:
    """For each approved item, the original item that it came from, or else one of its kind."""
    earlier = [(values.to_json(item, place), item) for item in original]
    secrets_have_moved = len(approved) != len(earlier) and _holds_a_secret(original)
    for index, value in enumerate(approved):
        # Items may have moved, so an untouched one is found by its value.
        nearest = earlier[index : index + 1] + earlier
        untouched = [item for shown, item in nearest if same(shown, value)]
        is_masked = secrets_have_moved and values.MASK in values.dumps(value)
        if is_masked and not (untouched and all(item == untouched[0] for item in untouched)):
            raise ValueError(f"{place} changed its length, so it is unclear which secret is whose")
        alike = untouched or [item for shown, item in nearest if kind_of(shown) == kind_of(value)]
        yield next(iter(alike or [item for _, item in nearest]), None)


def _holds_a_secret(value: Any) -> bool:
    parts = value if isinstance(value, list | tuple | set | frozenset) else _members(value).values()
    return values.is_secret(value) or any(map(_holds_a_secret, parts))


def _record(approved: dict[str, Any], original: Any, place: str, annotation: Any, parsed: Any) -> Any:
    members, parts = _members(original), _members(parsed)
    edited = {
        key: applied(
            value, members.get(key), f"{place}.{key}", hints.of_part(annotation, key), parsed=parts.get(key)
        )
        for key, value in approved.items()
    }
    if isinstance(original, Mapping):
        keys = {values.key_text(key): key for key in (*(parsed or ()), *original)}
        return {keys.get(key, key): value for key, value in edited.items()}
    if edited.keys() != members.keys() and edited.keys() != parts.keys():
        raise TypeError(f"the fields of {place} cannot be added to or removed")
    if edited.keys() != members.keys():
        original, members = parsed, parts  # A model that takes extra fields.
    changed = {key: value for key, value in edited.items() if value is not members[key]}
    if hasattr(original, "model_copy"):
        return original.model_copy(update=changed)
    result = copy.copy(original)
    for key, value in changed.items():
        object.__setattr__(result, key, value)
    return result


def _members(value: Any) -> dict[str, Any]:
    return {values.key_text(key): item for key, item in (values.members_of(value) or {}).items()}


def kind_of(value: Any) -> str:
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
    if kind_of(left) != kind_of(right):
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
