"""Saving a workflow's definition, and who may use it."""

from collections.abc import Collection
from typing import Any, NamedTuple

from django.contrib.auth.models import Group
from guardian.shortcuts import assign_perm, get_groups_with_perms, get_users_with_perms, remove_perm

from accounts import directory
from accounts.models import Agent, User
from audit import trail
from audit.actors import Actor
from core import comments, exactjson
from core.configuration import assign
from core.db.transactions import atomic
from core.errors import Forbidden, Invalid
from tools.models import Database, Tool
from workflows import access
from workflows.language.checks import faults_in
from workflows.models import Version, Workflow, load_version
from workflows.steps.base import Known

MAX_NESTING = 10


class Holders(NamedTuple):
    users: Collection[User] = ()
    roles: Collection[Group] = ()
    agents: Collection[Agent] = ()

    @property
    def names(self) -> dict[str, list[str]]:
        return {kind: sorted(map(str, members)) for kind, members in self._asdict().items()}


def check(name: str, definition: Any, *, author: User | None, also_known: Collection[str] = ()) -> None:
    """Raise Invalid if the definition has faults.

    An `author` of None means the configuration file, and `also_known` lists the other workflows that the file
    is about to add.
    """
    if Workflow.objects.filter(name=name).exclude(installed_as="").exists():
        message = f'"{name}" is from the marketplace, and changes only by an upgrade. Use another name.'
        raise Invalid.at("", message, code="installed")
    # A step can only run a workflow that its author could have started.
    usable = access.startable_by(author) if author else Workflow.objects.all()
    known = Known(
        roles=directory.role_ids(),
        agents=set(Agent.objects.filter(runs__isnull=False).values_list("name", flat=True)),
        tools=set(Tool.objects.filter(runs__isnull=False).values_list("name", flat=True)),
        databases=set(Database.objects.values_list("name", flat=True)),
        workflows={name, *also_known, *usable.values_list("name", flat=True)},
        environment=author is None,
        senders={"agents": directory.agents(), "users": set(User.objects.values_list("username", flat=True))},
    )
    if faults := faults_in(definition, known):
        raise Invalid.listing(faults, code="invalid_definition")
    sub_workflows_of(name, Version(definition=definition))


@atomic()
def add_version(
    workflow: Workflow, definition: Any, *, actor: Actor, trusted: bool, source: str = ""
) -> Version:
    """Save a new version. The definition must have passed `check`.

    `source` is the definition as it was written. Without one, the comments on what remains are carried over.
    """
    source = source or comments.rewrite(workflow.current.source if workflow.current else "", definition)
    latest_locked(workflow)
    workflow.current = workflow.versions.create(
        number=workflow.versions.count() + 1,
        definition=definition,
        source=source,
        trusted=trusted,
        created_by=actor.name,
    )
    workflow.save(update_fields=["current"])
    digest = exactjson.digest(definition)
    trail.record(
        "workflow.version_added", workflow, actor=actor, version=workflow.current.number, digest=digest
    )
    return workflow.current


def latest_locked(workflow: Workflow) -> Version | None:
    """Return the latest version, which stays the latest until this transaction ends."""
    return Workflow.objects.select_for_update(no_key=True).get(pk=workflow.pk).current


@atomic()
def save(workflow: Workflow, definition: Any, *, actor: Actor, trusted: bool, source: str) -> Version | None:
    """Add a version, unless no more than the text changed."""
    if not is_current(workflow, definition):
        return add_version(workflow, definition, actor=actor, trusted=trusted, source=source)
    assert workflow.current
    if source and source != workflow.current.text:
        Version.objects.filter(pk=workflow.current.pk).update(source=source)
        trail.record("workflow.commented", workflow, actor=actor, version=workflow.current.number)
    return None


def is_current(workflow: Workflow, definition: Any) -> bool:
    return bool(
        workflow.current and exactjson.dumps(workflow.current.definition) == exactjson.dumps(definition)
    )


def sub_workflows_of(name: str, version: Version) -> dict[str, str]:
    """The current version of every workflow that a run of this one could reach."""
    pinned: dict[str, str] = {}
    level: list[tuple[str, ...]] = [(name, child) for child in version.sub_workflows]
    for _ in range(MAX_NESTING):
        if not level:
            return pinned
        if loop := next((path for path in level if path[-1] == name), None):
            message = f"It would run itself: {' → '.join(loop)}. To repeat work, use revise."
            raise Invalid.at("steps", message, code="invalid_definition")
        paths = {path[-1]: path for path in level}
        found = Workflow.objects.filter(name__in=paths, current__isnull=False).values_list("name", "current")
        pinned |= {each: str(version_id) for each, version_id in found}
        level = [(*paths[each], child) for each, id in found for child in load_version(id).sub_workflows]
    raise Invalid.at(
        "steps", f"Workflows may be nested at most {MAX_NESTING} deep.", code="invalid_definition"
    )


def holders(workflow: Workflow, permission: str) -> Holders:
    codename = permission.partition(".")[2]
    users: Any = get_users_with_perms(workflow, with_group_users=False, only_with_perms_in=[codename])
    groups: Any = get_groups_with_perms(workflow, attach_perms=True)
    return Holders(
        list(users),
        [group for group, codenames in groups.items() if codename in codenames],
        list(workflow.starting_agents.all()) if permission == access.START else [],
    )


@atomic()
def set_holders(workflow: Workflow, permission: str, wanted: Holders, *, actor: Actor) -> bool:
    """Replace the holders of START or EDIT. Return whether anything changed."""
    before = holders(workflow, permission)
    if before.names == wanted.names:
        return False
    for holder in [*before.users, *before.roles]:
        remove_perm(permission, holder, workflow)
    for holder in [*wanted.users, *wanted.roles]:
        assign_perm(permission, holder, workflow)
    if permission == access.START:
        workflow.starting_agents.set(wanted.agents)
    trail.record(
        "workflow.granted", workflow, actor=actor, permission=permission, was=before.names, now=wanted.names
    )
    return True


@atomic()
def publish(name: str, definition: Any, *, actor: User, description: str | None = None) -> Workflow:
    """Create the workflow, or add a version. Only an administrator may create one."""
    workflow = access.editable_by(actor).filter(name=name).first()
    if workflow is None and not actor.is_superuser:
        raise Forbidden("Only an administrator, or one of its editors, can save a workflow.")
    try:
        check(name, definition, author=actor)
    except Invalid as error:
        raise error.under("definition") from None
    workflow = workflow or Workflow(owner=actor)
    fields = {"name": name} | ({} if description is None else {"description": description})
    trail.save(assign(workflow, fields, ""), actor=actor.actor)
    add_version(workflow, definition, actor=actor.actor, trusted=actor.is_superuser)
    return workflow
