"""Loading the configuration file. Each app checks and saves its own sections."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from django.db import transaction
from rest_framework import serializers

from accounts import configuration as accounts
from accounts.models import Agent
from audit.actors import Actor
from audit.trail import Change
from core import documents
from core.db.transactions import atomic
from core.errors import Invalid, near_misses
from core.validation import JSONObject, Strict, Text
from notifications import configuration as notifications
from reviews.policy import versions as policy
from reviews.services import impact
from tools import configuration as tools
from tools.models import Tool
from workflows import configuration as workflows


class Configuration(Strict):
    roles = serializers.ListField(child=Text(max_length=150), default=list)
    users = accounts.UserEntry(many=True, default=list)
    agents = tools.AgentEntry(many=True, default=list)
    tools = tools.ToolEntry(many=True, default=list)
    policy = JSONObject(required=False)
    receivers = notifications.ReceiverEntry(many=True, default=list)
    databases = serializers.DictField(child=Text(), default=dict)
    workflows = workflows.WorkflowEntry(many=True, default=list)


class Report(NamedTuple):
    changes: list[Change]
    warnings: list[str]
    impact: impact.Impact


@atomic()
def apply(file: Path, *, actor: Actor, dry_run: bool = False) -> Report:
    """All or nothing. It creates and updates what the file names, and deletes nothing."""
    content = documents.read(file)
    sections = Configuration.check({} if content is None else content)
    with impact.measured() as affected:
        changes = _apply_sections(sections, file.parent, actor)
    warnings = [*policy.approver_shortages(), *_misspellings(), *workflows.warnings()]
    transaction.set_rollback(dry_run)
    return Report(changes, warnings, affected)


def _apply_sections(sections: dict[str, Any], folder: Path, actor: Actor) -> list[Change]:
    changes = [
        *accounts.apply_roles(sections["roles"], actor=actor),
        *accounts.apply_users(sections["users"], actor=actor),
        *accounts.apply_agents(sections["agents"], actor=actor),
        *notifications.apply_receivers(sections["receivers"], actor=actor),
        *tools.apply_tools(sections["tools"], actor=actor),
        *tools.apply_databases(sections["databases"], folder=folder, actor=actor),
        _apply_policy(sections["policy"], actor) if "policy" in sections else None,
        *workflows.apply_workflows(sections["workflows"], folder=folder, actor=actor),
    ]
    return [change for change in changes if change]


def _misspellings() -> Iterator[str]:
    """Only a warning, since a rule may name a tool that is not registered."""
    tools = list(Tool.objects.values_list("name", flat=True))
    agents = list(Agent.objects.values_list("name", flat=True))
    for rule in policy.current().rules:
        for word, name in [*near_misses(rule.tools or [], tools), *near_misses(rule.agents or [], agents)]:
            yield f'The rule "{rule.name}" names "{word}", which does not match "{name}".'


def _apply_policy(draft: dict[str, object], actor: Actor) -> Change | None:
    try:
        version = policy.save(draft, actor=actor)
    except Invalid as error:
        raise error.under("policy") from None
    return Change("policy", version.number == 1, [f"version {version.number}"]) if version else None
