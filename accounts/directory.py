"""Agents, roles and who holds them, from the snapshot of the configuration."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from accounts.models import Agent, FormerRoleName, Role, User
from core import snapshot

Membership = User.groups.through


@snapshot.part(Agent)
def agents() -> Mapping[str, Agent]:
    return Agent.objects.in_bulk(field_name="name")


@snapshot.part(Agent)
def agents_by_id() -> Mapping[int, Agent]:
    return Agent.objects.in_bulk()


@snapshot.part(Role, FormerRoleName)
def role_ids() -> Mapping[str, int]:
    """By each name that a role has, or once had."""
    former = FormerRoleName.objects.values_list("name", "role")
    return dict(former) | dict(Role.objects.values_list("name", "pk"))


@snapshot.part(Role, FormerRoleName)
def renamed_roles() -> Mapping[str, str]:
    """Today's name, by each former one."""
    return dict(FormerRoleName.objects.values_list("name", "role__name"))


def with_current_names(seats: Mapping[str, int], renamed: Mapping[str, str] | None = None) -> dict[str, int]:
    """Seats from a stored document, which may name a role as it was called then."""
    renamed, current = renamed or renamed_roles(), Counter[str]()
    for name, count in seats.items():
        current[renamed.get(name, name)] += count
    return dict(current)


@snapshot.part(Role)
def role_names() -> Mapping[int, str]:
    return dict(Role.objects.values_list("pk", "name"))


@snapshot.part(User, Membership)
def _holders() -> Mapping[int, Mapping[int, User]]:
    holders: dict[int, dict[int, User]] = defaultdict(dict)
    held = Membership.objects.filter(user__is_active=True, user__is_auditor=False)
    for each in held.select_related("user__deputy"):
        holders[each.group_id][each.user_id] = each.user
    return dict(holders)


def holders_of(role_id: int) -> Sequence[User]:
    """The active people who hold this role, except auditors."""
    return list(_holders().get(role_id, {}).values())


def holds(person_id: int, role_id: int) -> bool:
    return person_id in _holders().get(role_id, {})
