"""The mcp_servers section of the configuration file."""

from collections.abc import Iterator

from rest_framework import serializers

from accounts import roles
from accounts.models import Agent
from audit.actors import Actor
from audit.trail import Change
from core.configuration import Entries, Entry, assign, each, find
from core.errors import Problem
from core.validation import Text
from gateway import pins
from gateway.models import McpServer
from tools.runners.base import Url


class ServerEntry(Entry):
    name = Text()
    url = Url()
    headers = serializers.DictField(child=Text(), required=False, allow_null=True)
    agents = serializers.ListField(child=Text(), required=False)
    roles = serializers.ListField(child=Text(), required=False)
    observe = serializers.BooleanField(required=False)


def apply_servers(entries: Entries, *, actor: Actor) -> Iterator[Change | None]:
    for place, entry in each("mcp_servers", entries):
        related: dict[str, list[object]] = {}
        if "agents" in entry:
            related["agents"] = [find(Agent, name, f"{place}.agents") for name in entry.pop("agents")]
        if "roles" in entry:
            related["roles"] = [roles.find(name, f"{place}.roles") for name in entry.pop("roles")]
        server = McpServer.objects.filter(name=entry["name"]).first() or McpServer()
        yield pins.save(assign(server, entry, place), actor=actor, **related)


def pin_new_servers(*, actor: Actor) -> Iterator[str]:
    """Call this outside any transaction. It yields a warning for each server that cannot be asked."""
    for server in McpServer.objects.filter(pinned=None):
        from gateway import upstream  # Most commands need no HTTP client.

        try:
            pins.note(server, upstream.list_tools_now(server), is_whole=True, actor=actor)
        except Problem as problem:
            yield f'The tools of "{server}" will be pinned when it first answers. {problem.detail}'
