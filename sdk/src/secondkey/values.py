"""Python values to JSON and back, with no digit lost."""

import dataclasses
import json
import math
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

import simplejson


def dumps(value: Any) -> str:
    return simplejson.dumps(value, allow_nan=False, separators=(",", ":"))


def loads(text: str | bytes) -> Any:
    return json.loads(text, parse_float=Decimal)


def plain(value: Any) -> Any:
    """Decimals as floats, wherever a float reads back as the same number."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, Decimal) and Decimal(repr(float(value))) == value:
        return float(value)
    return value


def to_json(value: Any, place: str, *, lenient: bool = False) -> Any:
    """A copy in JSON's types. What has no such form is a TypeError, or its repr if `lenient`."""
    if isinstance(value, Enum):
        return to_json(value.value, place, lenient=lenient)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return Decimal(float.__repr__(value))
    if isinstance(value, Decimal) and value.is_finite():
        return value
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, UUID | PurePath):
        return str(value)
    if isinstance(value, list | tuple | set | frozenset):
        items = [to_json(item, f"{place}[{index}]", lenient=lenient) for index, item in enumerate(value)]
        # A set's order differs between processes, which would make one call look like two.
        return sorted(items, key=dumps) if isinstance(value, set | frozenset) else items
    members = members_of(value)
    if members is not None and all(isinstance(key, str) for key in members):
        return {key: to_json(item, f"{place}.{key}", lenient=lenient) for key, item in members.items()}
    if lenient:
        return repr(value)
    what = "a mapping with keys that are not text" if members else f"{value!r:.60}"
    raise TypeError(f"{place} is {what}, which has no JSON form to show a reviewer.")


def members_of(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, type):
        return None
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "model_validate"):  # A Pydantic model, without importing Pydantic.
        return dict(value)
    return None
