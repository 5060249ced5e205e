"""A manifest: all that an agent may use, and for one that runs here, its workflow."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from core import outbound
from workflows.language.graph import Spec
from workflows.steps.for_each import MAX_ITEMS
from workflows.steps.wait import SENDERS

HOST = re.compile(r"((?:\*\.(?=[^:]+\.))?[a-z0-9_-]+(?:\.[a-z0-9_-]+)*|\[[0-9a-f:.]+\])(?::([0-9]{1,5}))?")
REPEATS = f"Repeat a step for each of up to {MAX_ITEMS:,} items"
BUILT_IN_POWERS = {
    "sql": "Run read-only SQL queries",
    "email": "Send email from this server, to any address",
}


class Power(NamedTuple):
    kind: str
    name: str
    text: str


class Part(NamedTuple):
    """One definition in a manifest: the main workflow, whose name is empty, or a sub-agent."""

    name: str
    path: str
    definition: dict[str, Any]

    def steps(self) -> Iterator[tuple[str, Spec]]:
        """Yield each step with its path. The definition may be malformed, so any key can hold anything."""
        listed = self.definition.get("steps")
        for index, spec in enumerate(listed if isinstance(listed, list) else []):
            if isinstance(spec, dict):
                yield f"{self.path}.steps[{index}]", spec


@dataclass(frozen=True)
class Manifest:
    tools: list[str] = field(default_factory=list)
    agents: list[str] = field(default_factory=list)
    hosts: list[str] = field(default_factory=list)
    workflow: dict[str, Any] | None = None
    sub_agents: dict[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def runs_here(self) -> bool:
        return self.workflow is not None

    @property
    def parts(self) -> list[Part]:
        if self.workflow is None:
            return []
        subs = [Part(name, f"manifest.sub_agents.{name}", each) for name, each in self.sub_agents.items()]
        return [Part("", "manifest.workflow", self.workflow), *subs]

    def steps(self, type: str = "") -> Iterator[tuple[str, Spec]]:
        every = (step for part in self.parts for step in part.steps())
        return ((path, spec) for path, spec in every if not type or spec.get("type") == type)

    @property
    def databases(self) -> dict[str, str]:
        """The database of each sql step, by the step's path.

        A step cannot choose one at run time, so the manifest need not declare them.
        """
        queries = (
            (path, spec.get("input")) for path, spec in self.steps("tool") if spec.get("tool_name") == "sql"
        )
        return {
            f"{path}.input.database": str(input.get("database", "default"))
            for path, input in queries
            if isinstance(input, dict)
        }

    @property
    def senders(self) -> Iterator[tuple[str, str, str]]:
        """Whom its wait steps take signals from: a path, "agents", "users" or "roles", and a name."""
        for path, spec in self.steps("wait"):
            senders = spec.get("senders")
            for kind in SENDERS if isinstance(senders, dict) else ():
                names = listed if isinstance(listed := spec["senders"].get(kind), list) else []
                yield from ((f"{path}.senders.{kind}", kind, name) for name in names if isinstance(name, str))

    @property
    def powers(self) -> list[Power]:
        place = (
            Power("place", "here", "Run as a workflow on this server")
            if self.runs_here
            else Power("place", "elsewhere", "Ask for approvals from elsewhere, with a key of its own")
        )
        return [
            place,
            *(Power("tool", name, BUILT_IN_POWERS.get(name, f"Use the tool {name}")) for name in self.tools),
            *(
                Power("database", name, f"Read the database {name}")
                for name in dict.fromkeys(self.databases.values())
            ),
            *(Power("agent", name, f"Call the agent {name}") for name in self.agents),
            *(Power("host", name, f"Send requests to {_in_words(name)}") for name in self.hosts),
            *dict.fromkeys(
                Power("sender", name, f"Take signals from the {SENDERS[kind]} {name}")
                for _, kind, name in self.senders
            ),
            *([Power("lists", "", REPEATS)] if any("for_each" in spec for _, spec in self.steps()) else []),
        ]

    def powers_beyond(self, other: "Manifest | None") -> list[Power]:
        held = set(other.powers if other else [])
        return [power for power in self.powers if power not in held]

    def reaches(self, url: str) -> bool:
        address = outbound.address_of(url)
        return address is not None and any(covers(declared, *address) for declared in self.hosts)


def covers(declared: str, host: str, port: int) -> bool:
    """A host with no port means any port, and `*.example.com` any name below that one."""
    match = HOST.fullmatch(declared)
    if not match or int(match[2] or port) != port:
        return False
    return host.endswith(match[1][1:]) if match[1].startswith("*.") else host == match[1]


def sets_host_header(request: dict[str, Any]) -> bool:
    """Whether a request sets Host. A shared proxy would forward it to the site that this header names."""
    headers = request.get("headers")
    return isinstance(headers, dict) and any(name.strip().lower() == "host" for name in headers)


def _in_words(host: str) -> str:
    return f"any host under {host[2:]}" if host.startswith("*.") else host
