"""Registered tools and databases, from the snapshot of the configuration."""

from collections.abc import Mapping
from typing import Any

from accounts import directory
from accounts.models import Agent
from core import names, snapshot
from tools import destinations
from tools.destinations import Destination
from tools.models import Database, Tool

AGENT_PREFIX = "agent:"  # Policy knows a step that calls an agent as the tool "agent:NAME".


@snapshot.part(Tool)
def _tools() -> Mapping[str, Tool]:
    tools = Tool.objects.in_bulk(field_name="name")
    return {names.normalise(name): tool for name, tool in tools.items()} | tools


@snapshot.part(Database)
def database_urls() -> Mapping[str, str]:
    return dict(Database.objects.values_list("name", "url"))


def tool_named(name: str) -> Tool | None:
    """Find a tool. A look-alike name finds it too, and so cannot avoid its checks."""
    tools = _tools()
    return tools.get(name) or tools.get(names.normalise(name))


def terms_of(name: str) -> list[str]:
    """Digests that change whenever open calls under this name must be judged again."""
    tool = tool_named(name)
    urls = database_urls().values() if name == "sql" else []
    elsewhere = [_agents_destination(name), *map(destinations.of_url, urls)]
    return [tool.terms if tool else "", *sorted(each.digest for each in elsewhere)]


def all_terms() -> list[list[str]]:
    """Changes whenever `terms_of` does, for any name."""
    agents = [AGENT_PREFIX + name for name, agent in directory.agents().items() if agent.runs]
    return [[name, *terms_of(name)] for name in sorted([*_tools(), *agents, "sql"])]


def destination_of_tool(name: str) -> Destination:
    tool = tool_named(name)
    return destinations.of_runs(tool and tool.runs)


def destination_of_step(name: str, input: dict[str, Any]) -> Destination:
    """A step can also call an agent or a database. An http step's URL is part of its input."""
    if name == "sql":
        url = database_urls().get(input.get("database", "default"))
        return destinations.of_url(url) if url else destinations.NOWHERE
    return _agents_destination(name) if name.startswith(AGENT_PREFIX) else destination_of_tool(name)


def max_parallel(name: str) -> int | None:
    target = _agent_named(name) or tool_named(name)
    return target.max_parallel if target else None


def _agents_destination(name: str) -> Destination:
    agent = _agent_named(name)
    return destinations.of_runs(agent and agent.runs)


def _agent_named(name: str) -> Agent | None:
    return directory.agents().get(name.removeprefix(AGENT_PREFIX)) if name.startswith(AGENT_PREFIX) else None
