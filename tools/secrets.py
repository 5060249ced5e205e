"""Masking secret fields, and any other place where their values appear."""

import copy
from collections.abc import Collection, Iterator
from typing import Any

from core import exactjson
from core.display import as_text

MASK = "[secret]"
# Shorter values are not masked elsewhere: masking every "1" would make a payload unreadable.
SHORTEST_ECHO = 4


def places(arguments: Any, field: str) -> Iterator[tuple[dict[str, Any], str]]:
    """Yield each object that has a field such as "card.number", with the field's key in it."""
    if isinstance(arguments, list):
        for item in arguments:
            yield from places(item, field)
    elif isinstance(arguments, dict):
        head, _, rest = field.partition(".")
        if field in arguments:
            yield arguments, field
        elif rest and head in arguments:
            yield from places(arguments[head], rest)


def values_in(arguments: Any, fields: Collection[str]) -> set[str]:
    found = (holder[key] for field in fields for holder, key in places(arguments, field))
    leaves = (leaf for value in found for _, leaf in exactjson.leaves(value))
    return {
        text
        for leaf in leaves
        if not isinstance(leaf, bool | None) and len(text := as_text(leaf)) >= SHORTEST_ECHO
    }


def fields_holding(value: Any, secrets: Collection[str]) -> list[str]:
    paths = (path for path, leaf in exactjson.leaves(value) if scrubbed(leaf, secrets) != leaf)
    return sorted({".".join(part for part in path if isinstance(part, str)) for path in paths})


def masked_beside(earlier: Any, later: Any, fields: Collection[str]) -> Any:
    """`earlier` masked, in such a way that a comparison with `later` still shows which secrets changed."""
    changed = [
        f
        for f in fields
        if not exactjson.same(*([h[k] for h, k in places(each, f)] for each in (earlier, later)))
    ]
    return masked(masked(earlier, fields), changed, mask="[another secret]")


def masked(arguments: Any, fields: Collection[str], *, mask: str = MASK) -> Any:
    """Mask only these fields. Masking copies of their values too would let an agent hide any argument."""
    arguments = copy.deepcopy(arguments) if fields else arguments
    for field in fields:
        for holder, key in places(arguments, field):
            holder[key] = mask
    return arguments


def scrubbed(value: Any, secrets: Collection[str]) -> Any:
    """Mask these secret values wherever they appear, as in background or a result."""
    if not secrets or value is None:
        return value
    if isinstance(value, dict):
        return {scrubbed(key, secrets): scrubbed(item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [scrubbed(item, secrets) for item in value]
    if not isinstance(value, str):
        return MASK if as_text(value) in secrets else value
    for secret in sorted(secrets, key=len, reverse=True):
        value = value.replace(secret, MASK)
    return value


def restored(edited: Any, current: Any, fields: Collection[str]) -> Any:
    """Put back the secrets that an edit left out, or sent back masked."""
    edited = copy.deepcopy(edited) if fields else edited
    for field in fields:
        _restore(edited, current, field)
    return edited


def _restore(edited: Any, current: Any, field: str) -> None:
    if isinstance(edited, list) and isinstance(current, list) and len(edited) == len(current):
        for pair in zip(edited, current, strict=True):
            _restore(*pair, field)
    elif isinstance(edited, dict) and isinstance(current, dict):
        head, _, rest = field.partition(".")
        if field in current and edited.get(field, MASK) == MASK:
            edited[field] = current[field]
        elif rest and head in edited and head in current:
            _restore(edited[head], current[head], rest)
