"""Who may start and edit a workflow, and who looks after its runs."""

from collections import defaultdict
from collections.abc import Mapping
from copy import copy

from django.db.models import Q, QuerySet
from guardian.shortcuts import get_objects_for_user

from accounts.models import Agent, Caller, User
from core import snapshot
from workflows.models import Run, Workflow

START = "workflows.start_workflow"
EDIT = "workflows.change_workflow"


def editable_by(person: User) -> QuerySet[Workflow]:
    if person.is_superuser:
        return Workflow.objects.all()
    if person.is_auditor:
        return Workflow.objects.none()
    return Workflow.objects.filter(Q(owner=person) | _granted(person, EDIT))


def named_on(person: User) -> QuerySet[Workflow]:
    """The workflows that the admin lists for this person: those they may edit, or were named to start.

    An auditor reads them all.
    """
    if person.is_auditor:
        return Workflow.objects.all()
    return editable_by(person) | Workflow.objects.filter(_granted(person, START))


def startable_by(caller: Caller) -> QuerySet[Workflow]:
    if isinstance(caller, Agent):
        return _open_to(caller.pk)
    if caller.is_auditor:
        return Workflow.objects.none()
    return (
        named_on(caller) | Workflow.objects.filter(restricted=False) if caller.is_staff else named_on(caller)
    )


def startable(name: str, caller: Caller) -> Workflow | None:
    if isinstance(caller, Agent):
        workflow, named = _workflows().get(name, (None, set()))
        # Return a copy, because the instance will cache its owner and the snapshot is shared.
        return copy(workflow) if workflow and (caller.pk in named or not workflow.restricted) else None
    return startable_by(caller).filter(name=name).first()


def may_see_outermost(run: Run, person: User) -> bool:
    """The same test as `Run.objects.visible_to`, for an outermost run and without a query."""
    workflow, _ = _workflows()[run.name]
    return person.reads_everything or person.pk in (run.starter_id, run.requester_id, workflow.owner_id)


def may_settle(caller: Caller, run: Run) -> bool:
    """Whether the caller may settle a step whose outcome is unknown."""
    return isinstance(caller, User) and caller in settlers_of(run)


def settlers_of(run: Run) -> QuerySet[User]:
    owners = Run.objects.filter(pk__in=[run.pk, run.root_id]).values("workflow__owner")
    return User.objects.filter(Q(is_superuser=True) | Q(pk__in=owners), is_auditor=False)


def interested_in(run: Run) -> list[User | None]:
    """Who is told about a run: its starter (for an agent, its owner), requester and workflow's owner."""
    return [run.agent.owner if run.agent else run.starter, run.requester, run.workflow.owner]


def _open_to(agent_id: int) -> QuerySet[Workflow]:
    named = Workflow.starting_agents.through.objects.filter(agent=agent_id).values("workflow")
    return Workflow.objects.filter(Q(restricted=False) | Q(pk__in=named))


@snapshot.part(Workflow, Workflow.starting_agents.through)
def _workflows() -> Mapping[str, tuple[Workflow, set[int]]]:
    """All workflows by name, each with the ids of the agents that were named to start it."""
    named = defaultdict(set)
    for workflow_id, agent_id in Workflow.starting_agents.through.objects.values_list("workflow", "agent"):
        named[workflow_id].add(agent_id)
    return {workflow.name: (workflow, named[workflow.pk]) for workflow in Workflow.objects.all()}


def _granted(person: User, permission: str) -> Q:
    granted = get_objects_for_user(
        person, permission, Workflow, with_superuser=False, accept_global_perms=False
    )
    return Q(pk__in=granted.values("pk"))
