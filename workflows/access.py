"""Who may start and edit a workflow, and who looks after its runs."""

from django.db.models import Q, QuerySet
from guardian.shortcuts import get_objects_for_user

from accounts.models import Agent, Caller, User
from core.db.prepared import Prepared
from workflows.models import Run, Workflow

START = "workflows.start_workflow"
EDIT = "workflows.change_workflow"


def editable_by(person: User) -> QuerySet[Workflow]:
    if person.is_superuser:
        return Workflow.objects.all()
    return Workflow.objects.filter(Q(owner=person) | _granted(person, EDIT))


def named_on(person: User) -> QuerySet[Workflow]:
    """Those that the admin lists for this person. A role alone shows the inbox and nothing else."""
    return editable_by(person) | Workflow.objects.filter(_granted(person, START))


def startable_by(caller: Caller) -> QuerySet[Workflow]:
    if isinstance(caller, Agent):
        return _open_to(caller.pk)
    return (
        named_on(caller) | Workflow.objects.filter(restricted=False) if caller.is_staff else named_on(caller)
    )


def startable(name: str, caller: Caller) -> Workflow | None:
    if isinstance(caller, Agent):
        return _named_and_open_to.first(name, caller.pk)
    return startable_by(caller).filter(name=name).first()


def may_settle(caller: Caller, run: Run) -> bool:
    """May say what became of a step whose outcome is unknown."""
    return isinstance(caller, User) and caller in settlers_of(run)


def settlers_of(run: Run) -> QuerySet[User]:
    owners = Run.objects.filter(pk__in=[run.pk, run.root_id]).values("workflow__owner")
    return User.objects.filter(Q(is_superuser=True) | Q(pk__in=owners))


def interested_in(run: Run) -> list[User | None]:
    """Its starter and its workflow's owner. For an agent that started it, that agent's owner."""
    return [run.agent.owner if run.agent else run.starter, run.requester, run.workflow.owner]


def _open_to(agent_id: int) -> QuerySet[Workflow]:
    named = Workflow.starting_agents.through.objects.filter(agent=agent_id).values("workflow")
    return Workflow.objects.filter(Q(restricted=False) | Q(pk__in=named))


@Prepared
def _named_and_open_to(name: str, agent_id: int) -> QuerySet[Workflow]:
    return _open_to(agent_id).filter(name=name)


def _granted(person: User, permission: str) -> Q:
    granted = get_objects_for_user(
        person, permission, Workflow, with_superuser=False, accept_global_perms=False
    )
    return Q(pk__in=granted.values("pk"))
