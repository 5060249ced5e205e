"""Agents, roles and who holds them, from the snapshot of the configuration."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from accounts.models import Agent, Role, User
from core import snapshot

Membership = User.groups.through


@snapshot.part(Agent)
def agents() -> Mapping[str, Agent]:
    return Agent.objects.in_bulk(field_name="name")


@snapshot.part(Agent)
def agents_by_id() -> Mapping[int, Agent]:
    return Agent.objects.in_bulk()


@snapshot.part(Role)
def role_ids() -> Mapping[str, int]:
    return dict(Role.objects.values_list("name", "pk"))


@snapshot.part(Role)
def role_names() -> Mapping[int, str]:
    return dict(Role.objects.values_list("pk", "name"))


@snapshot.part(User, Membership)
def _holders() -> Mapping[int, Mapping[int, User]]:
    holders: dict[int, dict[int, User]] = defaultdict(dict)
    for each in Membership.objects.filter(user__is_active=True).select_related("user__deputy"):
        holders[each.group_id][each.user_id] = each.user
    return dict(holders)


def holders_of(role_id: int) -> Sequence[User]:
    """The active people who hold this role."""
    return list(_holders().get(role_id, {}).values())


def holds(person_id: int, role_id: int) -> bool:
    return person_id in _holders().get(role_id, {})
