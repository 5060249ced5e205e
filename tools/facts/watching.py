"""Watched facts: the parts of them that must be unchanged when the call runs."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from core import exactjson, placeholders
from tools.facts import declarations
from tools.models import Tool


def names(tool: Tool | None, facts: Mapping[str, Any] | None) -> list[str]:
    """Those of these facts that are watched. So a fact that was missing is not."""
    declared = (tool and facts and tool.facts) or {}
    return [name for name, source in declared.items() if source.get("watch") and name in (facts or {})]


def watched_parts(tool: Tool, name: str, facts: Mapping[str, Any]) -> dict[str, Any]:
    """Each watched path of a fact, such as "order.status", with its value. An absent one is left out."""
    watch, parts = tool.facts[name]["watch"], {}
    for path in [name] if watch is True else [f"{name}.{each.strip()}" for each in watch]:
        with suppress(placeholders.Missing):
            parts[path] = placeholders.Reference(path).look_up(facts)
    return parts


def paths(tool: Tool, name: str, facts: Mapping[str, Any]) -> list[tuple[str, bool]]:
    """The watched paths inside a fact, each with whether it is there. Empty if the whole fact is watched."""
    watch, found = tool.facts[name]["watch"], watched_parts(tool, name, facts)
    return [] if watch is True else [(path, f"{name}.{path.strip()}" in found) for path in watch]


def changed(tool: Tool, before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    """The watched facts that `after` has with another value, or that `before` lacked."""
    return [
        name
        for name in names(tool, after)
        if name not in before
        or not exactjson.same(watched_parts(tool, name, before), watched_parts(tool, name, after))
    ]


def is_asked_alike(source: Mapping[str, Any], *calls: Mapping[str, Any]) -> bool:
    """Whether two calls, each with its `args` and `facts`, fill in a source's placeholders alike."""
    template = declarations.template_of(source)
    return exactjson.same(*(placeholders.render(template, each, missing=lambda _: None) for each in calls))
