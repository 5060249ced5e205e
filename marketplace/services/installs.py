"""Installing an approved version under a local name, moving to another, and uninstalling."""

import copy
from collections.abc import Iterator
from itertools import chain, count
from typing import NamedTuple

from django.db.models import Q
from django.utils import timezone

from accounts import directory
from accounts.models import Agent, User
from audit import trail
from core import display
from core.db import locks
from core.errors import Conflict, Fault, NotFound
from marketplace import access, usage
from marketplace.checks.declarations import faults_of
from marketplace.manifests import Manifest, Part, Power
from marketplace.models import Installation, Listing, Submission
from marketplace.services import halting, listings
from tools.models import Database, Tool
from workflows.models import Workflow
from workflows.services import definitions
from workflows.steps import type_of
from workflows.steps.tool import BUILT_IN

NOTHING_INSTALLED = "Nothing was installed. "


class Preview(NamedTuple):
    """What installing a version, or moving to it, would mean here."""

    submission: Submission
    name: str
    new_powers: list[Power]
    missing: list[Fault]
    refusal: str  # Why it would be refused, or "".


def preview(slug: str, version: int | None = None) -> Preview:
    listing = Listing.objects.public().filter(slug=slug).first()
    if listing is None:
        raise access.no_such_listing()
    submission = _approved(listing, version)
    earlier = _uninstalled(submission)
    name = earlier.name if earlier else _free_name(slug)
    return _preview(submission, name, submission.declared.powers, None)


def preview_upgrade(installation: Installation) -> Preview | None:
    if not (submission := installation.upgrade):
        return None
    new_powers = submission.declared.powers_beyond(installation.submission.declared)
    return _preview(submission, installation.name, new_powers, installation)


def _preview(submission: Submission, name: str, powers: list[Power], moving: Installation | None) -> Preview:
    refusal = ""
    try:
        _check_usable(submission, moving)
    except Conflict as conflict:
        refusal = conflict.detail.removeprefix(NOTHING_INSTALLED)
    return Preview(submission, name, powers, list(missing_here(submission.declared)), refusal)


def install(slug: str, *, actor: User, version: int | None = None, name: str = "") -> Installation:
    """With a `name`, a listing can be installed more than once."""
    with listings.locked(slug) as listing:
        submission = _approved(listing, version)
        if not name and (existing := listing.installations.filter(removed_at=None).first()):
            detail = f'It is installed already, as "{existing}". Upgrade that, or give a name for another.'
            raise Conflict(detail, code="already_installed", name=existing.name)
        _check_usable(submission)
        locks.advisory_lock("installation names")
        installation = _uninstalled(submission, name)
        if installation:
            halting.check_finished(listing.installations.all())
            installation.removed_at, installation.installed_by = None, actor
        elif name and _is_taken(name):
            raise Conflict(
                f'Something here is called "{name}" already. Choose another name.', code="name_taken"
            )
        else:
            installation = Installation(name=name or _free_name(slug), listing=listing, installed_by=actor)
        _pin(installation, submission, "installation.created", actor)
    return installation


def upgrade(name: str, version: int, *, actor: User) -> Installation:
    """Move an installation to any approved version. Open runs keep their version."""
    with listings.locked(named(name).listing.slug) as listing:
        installation, submission = named(name), _approved(listing, version)
        if submission != installation.submission:
            halting.check_finished(listing.installations.all())
            _check_usable(submission, installation)
            _pin(installation, submission, "installation.upgraded", actor)
    return installation


def uninstall(name: str, *, actor: User) -> Installation:
    """Remove an installation. Its history stays, and its name stays reserved for the same listing."""
    with listings.locked(named(name).listing.slug) as listing:
        own = listing.installations.filter(name=name)
        halting.begin(own, "removed", actor=actor.actor)
        own.update(removed_at=timezone.now())
    halting.finish(own, actor=actor.actor)
    return own.get()


def named(name: str) -> Installation:
    if installation := Installation.objects.filter(name=name, removed_at=None).first():
        return installation
    raise NotFound(f'Nothing is installed as "{name}".')


def missing_here(manifest: Manifest) -> Iterator[Fault]:
    """Yield what the manifest uses and this server lacks.

    That prevents installing a workflow, but an external agent may bring such tools itself.
    """
    callable_only = Q(runs__isnull=False) if manifest.runs_here else Q()
    here = {
        "tool": {*BUILT_IN, *Tool.objects.filter(callable_only).values_list("name", flat=True)},
        "agent": set(Agent.objects.filter(callable_only, is_active=True).values_list("name", flat=True)),
        "role": set(directory.role_ids()),
        "sending agent": set(directory.agents()),
        "user": set(User.objects.values_list("username", flat=True)),
        "database": set(Database.objects.values_list("name", flat=True)),
    }
    if manifest.runs_here:
        uses = list(usage.uses(manifest))
    else:
        here["agent"].update(Workflow.objects.values_list("name", flat=True))
        uses = [usage.Use(p.kind, p.name, f"manifest.{p.kind}s") for p in manifest.powers if p.kind in here]
    for use in {(use.kind, use.name): use for use in uses if use.name not in here[use.kind]}.values():
        runnable = " that it can call" if manifest.runs_here and use.kind in usage.NAMING else ""
        yield Fault(use.path, f'This server has no {use.kind} "{display.exposed(use.name)}"{runnable}.')


def _approved(listing: Listing, version: int | None) -> Submission:
    if not listing.is_public:
        raise access.no_such_listing()
    if submission := listing.approved.filter(Q() if version is None else Q(version=version)).first():
        return submission
    raise NotFound(f"This listing has no approved version {version}.")


def _check_usable(submission: Submission, moving: Installation | None = None) -> None:
    """Raise Conflict if this version cannot be installed, or if `moving` cannot move to it."""
    manifest = submission.declared
    if moving and manifest.runs_here != moving.submission.declared.runs_here:
        detail = "One version runs here and the other elsewhere. Install it under a new name instead."
        raise Conflict(detail, code="other_kind")
    if faults := list(faults_of(manifest)):
        detail = f"Its definition is invalid, so it cannot be installed. {faults[0]}"
        raise Conflict(detail, code="invalid_definition", faults=faults)
    if manifest.runs_here and (missing := list(missing_here(manifest))):
        detail = NOTHING_INSTALLED + " ".join(fault.message for fault in missing[:20])
        raise Conflict(detail, code="missing_here", faults=missing)
    if moving:
        for part in manifest.parts:
            _own_workflow(part, moving)


def _uninstalled(submission: Submission, name: str = "") -> Installation | None:
    removed = submission.listing.installations.filter(removed_at__isnull=False)
    return removed.filter(Q(name=name) if name else Q(), agent__isnull=submission.declared.runs_here).first()


def _is_taken(name: str) -> bool:
    # Check agents and workflows. Policy matches both by name, so a namesake would inherit the other's rules.
    workflows = Workflow.objects.filter(Q(name__iexact=name) | Q(name__istartswith=f"{name}."))
    return workflows.exists() or Agent.objects.filter(name__iexact=name).exists()


def _free_name(slug: str) -> str:
    names = chain([slug, f"market-{slug}"], (f"market{number}-{slug}" for number in count(2)))
    return next(name for name in names if not _is_taken(name))


def _pin(installation: Installation, submission: Submission, event: str, actor: User) -> None:
    manifest = submission.declared
    new_powers = manifest.powers_beyond(installation.submission.declared if installation.pk else None)
    installation.submission = submission
    if manifest.runs_here:
        workflows = [_workflow_for(part, installation, actor) for part in manifest.parts]
        installation.workflow = workflows[0]
        installation.save()
        for part, workflow in zip(manifest.parts, workflows, strict=True):
            definition = _localised(part, installation.name)
            version = definitions.add_version(workflow, definition, actor=actor.actor, trusted=False)
            installation.pins.create(version=version, submission=submission)
    else:
        agent = installation.agent or Agent(name=installation.name, owner=actor, is_installed=True)
        agent.description = submission.summary
        trail.save(agent, actor=actor.actor)
        installation.agent = agent
        installation.save()
        installation.pins.create(submission=submission)
    about = {"slug": submission.listing.slug, "version": submission.version}
    trail.record(event, installation, actor=actor.actor, new_powers=[p.text for p in new_powers], **about)


def _own_workflow(part: Part, installation: Installation) -> Workflow | None:
    workflow = Workflow.objects.filter(name=_local_name(installation.name, part.name)).first()
    if workflow and workflow.installed_as != installation.name:
        detail = f'Its sub-agent needs the name "{workflow}", which a local workflow has.'
        raise Conflict(detail, code="name_taken")
    return workflow


def _workflow_for(part: Part, installation: Installation, actor: User) -> Workflow:
    name = _local_name(installation.name, part.name)
    workflow = _own_workflow(part, installation) or Workflow(
        name=name, owner=actor, installed_as=installation.name, restricted=bool(part.name)
    )
    workflow.description = f"A sub-agent of {installation}." if part.name else installation.submission.summary
    trail.save(workflow, actor=actor.actor)
    return workflow


def _localised(part: Part, installed_as: str) -> dict[str, object]:
    """Copy a definition, and point its workflow steps at this installation's own sub-agents."""
    definition = copy.deepcopy(part.definition)
    for spec in definition["steps"]:
        if sub_agent := type_of(spec).sub_workflow(spec):
            spec["workflow"] = _local_name(installed_as, sub_agent)
    return definition


def _local_name(installed_as: str, part: str) -> str:
    return f"{installed_as}.{part}" if part else installed_as
