"""What a submitter's workflow can use on this server, and a sample manifest that can be installed here."""

from typing import NamedTuple

from accounts.models import Agent, Role, User
from core import documents
from marketplace.manifests import BUILT_IN_POWERS
from tools.models import Database, Tool

SAMPLE = """\
tools: [TOOL]
workflow:
  steps:
  - id: act
    type: tool
    tool_name: TOOL
    input: "{{workflow.input}}"
    requires_approval: true"""


class Item(NamedTuple):
    name: str
    description: str = ""
    fields: str = ""


class Offer(NamedTuple):
    sample: str
    groups: dict[str, list[Item]]  # By heading. None is empty.


def for_person(person: User) -> Offer:
    """Anyone can sign up, so an outsider is told only the names of tools and agents, and a tool's fields."""
    tools = list(Tool.objects.all())
    callable_tools = [tool for tool in tools if tool.runs]
    agents = Agent.objects.filter(runs__isnull=False, is_active=True)
    databases = [Item(name) for name in Database.objects.values_list("name", flat=True)]

    def item(target: Tool | Agent) -> Item:
        return Item(target.name, "" if person.is_outsider else target.description, _fields(target))

    built_in = [Item(name, text) for name, text in BUILT_IN_POWERS.items() if name != "sql" or databases]
    groups = {
        "Tools that a workflow can call": [*map(item, callable_tools), *built_in],
        "Agents that a workflow can call": list(map(item, agents)),
        "Tools for an agent that runs elsewhere": [item(tool) for tool in tools if not tool.runs],
    }
    if not person.is_outsider:
        groups |= {
            "Roles that can approve": [Item(r.name) for r in Role.objects.all()],
            "Databases": databases,
        }
    sample = _sample(callable_tools[0].name if callable_tools else "email")
    return Offer(sample, {heading: items for heading, items in groups.items() if items})


def _fields(target: Tool | Agent) -> str:
    schema = getattr(target, "schema", None)
    return ", ".join(schema.get("properties", {})) if isinstance(schema, dict) else ""


def _sample(tool: str) -> str:
    name = documents.to_yaml([tool]).strip()[1:-1]  # Quoted if it must be.
    return SAMPLE.replace("TOOL", name)
