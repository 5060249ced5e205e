"""Loading the configuration file. Each app checks and saves its own sections."""

from pathlib import Path
from typing import Any, NamedTuple

from django.db import transaction
from rest_framework import serializers

from accounts import belongings
from accounts import configuration as accounts
from audit.actors import Actor
from audit.trail import Change
from core import comments, documents
from core.db.transactions import atomic
from core.errors import Invalid
from core.validation import JSONObject, Strict, Text
from gateway import configuration as gateway
from notifications import configuration as notifications
from notifications import receivers
from reviews.models import PolicyVersion
from reviews.policy import differences, shapes
from reviews.policy import versions as policy
from reviews.policy.warnings import warnings_on
from reviews.services import impact
from slack_app import channels as slack
from tools import configuration as tools
from workflows import configuration as workflows


class Configuration(Strict):
    roles = serializers.ListField(child=Text(max_length=150), default=list)
    users = accounts.UserEntry(many=True, default=list)
    agents = tools.AgentEntry(many=True, default=list)
    tools = tools.ToolEntry(many=True, default=list)
    policy = JSONObject(required=False)
    receivers = notifications.ReceiverEntry(many=True, default=list)
    slack_channels = slack.ChannelEntry(many=True, default=list)
    databases = serializers.DictField(child=Text(), default=dict)
    mcp_servers = gateway.ServerEntry(many=True, default=list)
    workflows = workflows.WorkflowEntry(many=True, default=list)


class Report(NamedTuple):
    changes: list[Change]
    policy_changes: list[str]
    warnings: list[str]
    impact: impact.Impact


def apply(file: Path, *, actor: Actor, dry_run: bool = False) -> Report:
    """All or nothing. It creates and updates what the file names, and deletes nothing."""
    text = documents.read_text(file)
    content = documents.parse_file(file, text)
    sections = Configuration.check({} if content is None else content)
    source, recent = comments.Source(text), shapes.recent_calls()
    with atomic():
        before = PolicyVersion.objects.first()
        with impact.measured() as affected:
            changes = _apply_sections(sections, file.parent, source, actor)
        was = before.document if before else {}
        rules = differences.between(was, sections.get("policy", was))
        on_policy, warnings = warnings_on(policy.current(), recent), [*workflows.warnings()]
        warnings += [*receivers.warnings(), *accounts.warnings(), *belongings.left_behind()]
        transaction.set_rollback(dry_run)
    if not dry_run:
        warnings += gateway.pin_new_servers(actor=actor)
        if sections["mcp_servers"]:  # Their tools may be known only now.
            on_policy = warnings_on(policy.current(), recent)
    return Report(changes, list(rules), on_policy + warnings, affected)


def _apply_sections(
    sections: dict[str, Any], folder: Path, source: comments.Source, actor: Actor
) -> list[Change]:
    changes = [
        *accounts.apply_roles(sections["roles"], actor=actor),
        *accounts.apply_users(sections["users"], actor=actor),
        *accounts.apply_agents(sections["agents"], actor=actor),
        *notifications.apply_receivers(sections["receivers"], actor=actor),
        *slack.apply_channels(sections["slack_channels"], actor=actor),
        *tools.apply_tools(sections["tools"], actor=actor),
        *tools.apply_databases(sections["databases"], folder=folder, actor=actor),
        *gateway.apply_servers(sections["mcp_servers"], actor=actor),
        _apply_policy(sections["policy"], source.part(("policy",), sections["policy"]), actor)
        if "policy" in sections
        else None,
        *workflows.apply_workflows(sections["workflows"], folder=folder, source=source, actor=actor),
    ]
    return [change for change in changes if change]


def _apply_policy(draft: dict[str, object], source: str, actor: Actor) -> Change | None:
    was = PolicyVersion.objects.values_list("source", flat=True).first() or ""
    try:
        version = policy.save(draft, actor=actor, source=source)
    except Invalid as error:
        raise error.under("policy") from None
    if version:
        return Change("policy", version.number == 1, [f"version {version.number}"])
    return Change("policy", False, ["comments"]) if comments.differ(was, source) else None
