"""Python values to JSON and back, with no digit lost."""

import dataclasses
import json
import math
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from pathlib import PurePath
from typing import Any
from uuid import UUID

import simplejson

from secondkey import durations

MASK = "**********"  # Stands for a secret, as in Pydantic.
ADDRESSES = (IPv4Address, IPv6Address, IPv4Network, IPv6Network)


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
    """A copy in JSON's types. What has no such form is a TypeError, or its repr if `lenient`.

    Idempotency keys are digests of the lenient form, so that form must never change.
    """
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
    return _other_to_json(value, place)


def _other_to_json(value: Any, place: str) -> Any:
    if is_secret(value):
        return MASK
    if isinstance(value, timedelta):
        return durations.to_text(value)
    if isinstance(value, ADDRESSES) or is_url(value):
        return str(value)
    if isinstance(value, deque):
        return to_json(list(value), place)
    if isinstance(value, bytes):
        with suppress(UnicodeDecodeError):
            return value.decode()
    if isinstance(value, Mapping) and len(named := {key_text(key): value[key] for key in value}) == len(
        value
    ):
        return to_json(named, place)
    what = "a mapping whose keys read alike" if isinstance(value, Mapping) else f"{value!r:.60}"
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


def key_text(key: Any) -> str:
    shown = to_json(key, "A key")
    return shown if isinstance(shown, str) else dumps(shown)


def is_secret(value: Any) -> bool:
    """Pydantic's SecretStr and its relatives."""
    return hasattr(type(value), "get_secret_value")


def is_url(value: Any) -> bool:
    """Pydantic's HttpUrl and its relatives."""
    return hasattr(type(value), "unicode_string")
