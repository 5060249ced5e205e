"""The names that a manifest's steps use, read from definitions that may be malformed."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from marketplace.manifests import Manifest

NAMING = {"tool": "tool_name", "agent": "agent_id"}
SENDERS = {"agents": "sending agent", "users": "user", "roles": "role"}
ROLE_KEYS = ["approver_role", "approvers", "escalate_to"]


class Use(NamedTuple):
    kind: str  # tool, agent, role, database, or for a signal: sending agent or user
    name: str
    path: str


def uses(manifest: Manifest) -> Iterator[Use]:
    for path, spec in manifest.steps():
        for kind, key in NAMING.items():
            if spec.get("type") == kind and isinstance(spec.get(key), str):
                yield Use(kind, spec[key], f"{path}.{key}")
        for key in ROLE_KEYS:
            yield from (Use("role", name, f"{path}.{key}") for name in _texts(spec.get(key)))
    for path, kind, name in manifest.senders:
        yield Use(SENDERS[kind], name, path)
    yield from (Use("database", name, path) for path, name in manifest.databases.items())


def names_in(manifest: Manifest) -> dict[str, set[str]]:
    """The names that the manifest's steps use, by kind."""
    names = defaultdict(set)
    for use in uses(manifest):
        names[use.kind].add(use.name)
    return names


def sub_agents_called(manifest: Manifest) -> dict[str, set[str]]:
    """For each part, by name, the sub-agents that it runs."""
    return {
        part.name: {name for _, spec in part.steps() for name in _texts([spec.get("workflow")])}
        & manifest.sub_agents.keys()
        for part in manifest.parts
    }


def _texts(given: Any) -> list[str]:
    return [name for name in (given if isinstance(given, dict | list) else [given]) if isinstance(name, str)]
