"""What one policy changes in another, in lines for a person."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any

from core import display, exactjson

MAX_VALUE_CHARS = 200


def between(before: dict[str, Any], after: dict[str, Any]) -> Iterator[str]:
    old, new = ({rule["name"]: rule for rule in each.get("rules") or []} for each in (before, after))
    for name in old:
        if name not in new:
            yield f'removed rule "{name}": {_outline(old[name])}'
    moved, order = _moved(list(old), list(new)), list(new)
    for place, name in enumerate(order):
        if name not in old:
            yield f'added rule "{name}": {_outline(new[name])}'
        elif changes := list(_changes(old[name], new[name])):
            yield f'changed rule "{name}": {"; ".join(changes)}'
        if name in moved:
            yield f'moved rule "{name}": now ' + (f'after "{order[place - 1]}"' if place else "first")
    if changes := list(_changes(before.get("default") or {}, after.get("default") or {})):
        yield f"changed default: {'; '.join(changes)}"
    tests = [each.get("tests") or [] for each in (before, after)]
    if not exactjson.same(*tests):
        yield f"changed tests: {len(tests[0])} before, {len(tests[1])} now"
    was, now = (
        {key: value for key, value in each.items() if key not in ("rules", "default", "tests")}
        for each in (before, after)
    )
    yield from (f"changed {change}" for change in _changes(was, now))


def _moved(old: list[str], new: list[str]) -> set[str]:
    """The first match wins, so a rule's place among the others matters."""
    shared = set(old) & set(new)
    old, new = ([name for name in names if name in shared] for names in (old, new))
    blocks = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
    return shared - {name for block in blocks for name in new[block.b : block.b + block.size]}


def _changes(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key in old | new:
        was, now = old.get(key), new.get(key)
        if key == "budget" and was and now:
            yield from _changes(was, now, "budget.")
        elif not exactjson.same(was, now):
            yield f"{prefix}{key}: {_shown(was)} -> {_shown(now)}"


def _outline(rule: dict[str, Any]) -> str:
    labels = {"tools": "", "agents": "from ", "when": "when ", "approvers": "by ", "budget": "within "}
    return " ".join(
        [rule["effect"], *(label + _shown(rule[key]) for key, label in labels.items() if key in rule)]
    )


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_shown(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value))}]"
    return "(not set)" if value is None else display.one_line(display.as_text(value), MAX_VALUE_CHARS)
