"""The tools and databases sections of the configuration file, and what makes an agent callable."""

from collections.abc import Iterator
from pathlib import Path

from rest_framework import serializers

from accounts import configuration as accounts
from audit import trail
from audit.actors import Actor
from core.configuration import Entries, Entry, assign, each
from core.errors import Invalid
from core.validation import Flag, JSONSchema, Text
from core.variables import ENV_PREFIX
from tools.facts import declarations
from tools.models import Database, Tool
from tools.runners import Runs, sql


class AgentEntry(accounts.AgentEntry):
    runs = Runs(required=False, allow_null=True)
    idempotent = Flag(required=False)
    max_parallel = serializers.IntegerField(required=False, allow_null=True, min_value=1, max_value=10_000)


class ToolEntry(Entry):
    name = Text()
    description = Text(required=False)
    summary = Text(required=False)
    schema = JSONSchema(required=False, allow_null=True)
    identity = serializers.ListField(child=Text(), required=False)
    secret_fields = serializers.ListField(child=Text(), required=False)
    facts = declarations.Facts(required=False, allow_null=True)
    requires_approval = Flag(required=False)
    runs = Runs(required=False, allow_null=True)
    idempotent = Flag(required=False)
    max_parallel = serializers.IntegerField(required=False, allow_null=True, min_value=1, max_value=10_000)


def apply_tools(entries: Entries, *, actor: Actor) -> Iterator[trail.Change | None]:
    for place, entry in each("tools", entries):
        tool = Tool.objects.filter(name=entry["name"]).first() or Tool()
        yield trail.save(assign(tool, entry, place), actor=actor)


def apply_databases(urls: dict[str, str], *, folder: Path, actor: Actor) -> Iterator[trail.Change | None]:
    for name, url in urls.items():
        if url.startswith(sql.SQLITE):
            url = f"{sql.SQLITE}{(folder / url.removeprefix(sql.SQLITE)).resolve()}"
        elif not url.startswith((ENV_PREFIX, *sql.POSTGRES)):
            raise Invalid.at(f"databases.{name}", "Expected postgresql://..., sqlite:///... or env:NAME.")
        database = Database.objects.filter(name=name).first() or Database()
        yield trail.save(assign(database, {"name": name, "url": url}, f"databases.{name}"), actor=actor)
    # Only now are all of them known.
    known = set(Database.objects.values_list("name", flat=True))
    for tool in Tool.objects.exclude(facts=None):
        if faults := list(declarations.unknown_databases(tool.facts, known)):
            raise Invalid.listing(faults).under(f"tools.{tool.name}.facts")
