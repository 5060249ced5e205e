"""Finding a role by any name that it has had, and renaming one."""

from typing import cast

from django.db.models import Q

from accounts import directory
from accounts.models import FormerRoleName, Role
from audit import trail
from audit.actors import Actor
from core import names
from core.db.transactions import atomic
from core.errors import Invalid, suggest


def named(name: str) -> Role | None:
    found = Role.objects.filter(Q(name=name) | Q(former_names__name=name)).first()
    return cast(Role | None, found)


def named_in_any_case(name: str) -> Role | None:
    alike = (each for each in sorted(directory.role_ids()) if names.fold(each) == names.fold(name))
    return named(name) or named(next(alike, ""))


def find(name: str, place: str) -> Role:
    """For the configuration file. `place` is the path that an error gives."""
    if role := named(name):
        return role
    raise Invalid.at(place, f'There is no role "{name}". {suggest(name, directory.role_names().values())}')


@atomic()
def save(role: Role, *, actor: Actor) -> trail.Change | None:
    stored = Role.objects.select_for_update().filter(pk=role.pk).first()
    if stored and stored.name != role.name:
        FormerRoleName.objects.filter(role=role, name=role.name).delete()
        FormerRoleName.objects.create(role=role, name=stored.name)
    return trail.save(role, actor=actor)
