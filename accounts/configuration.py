"""The roles, users and agents sections of the configuration file."""

from collections.abc import Iterator
from typing import Any

from rest_framework import serializers

from accounts import people, roles
from accounts.models import Agent, Role, User
from audit import trail
from audit.actors import Actor
from core.configuration import Entries, Entry, assign, each, find
from core.errors import Invalid
from core.validation import Flag, Text


class UserEntry(Entry):
    username = Text()
    name = Text(required=False)
    email = Text(required=False)
    roles = serializers.ListField(child=Text(), required=False)
    admin = Flag(required=False, source="is_superuser")
    auditor = Flag(required=False, source="is_auditor")
    active = Flag(required=False, source="is_active")


class AgentEntry(Entry):
    name = Text()
    description = Text(required=False)
    owner = Text(required=False)
    active = Flag(required=False, source="is_active")


def apply_roles(names: list[str], *, actor: Actor) -> Iterator[trail.Change | None]:
    for index, name in enumerate(names):
        if not roles.named(name):
            yield trail.save(assign(Role(), {"name": name}, f"roles[{index}]"), actor=actor)


def apply_users(entries: Entries, *, actor: Actor) -> Iterator[trail.Change | None]:
    administrators = User.objects.filter(is_superuser=True, is_active=True)
    had_administrator = administrators.exists()
    for place, entry in each("users", entries, key="username"):
        person = User.objects.filter(username=entry["username"]).first() or User()
        if person.is_outsider:
            message = f'Someone signed up as "{person}". Vouch for them, or rename them, in the admin first.'
            raise Invalid.at(f"{place}.username", message)
        if not person.password:
            person.set_unusable_password()
        related: dict[str, Any] = {}
        if "roles" in entry:
            related["groups"] = [roles.find(name, f"{place}.roles") for name in entry.pop("roles")]
        yield people.save(assign(person, entry, place), actor=actor, **related)
    if had_administrator and not administrators.exists():
        raise Invalid.at("users", "This would leave no administrator. Make another one first.")


def warnings() -> Iterator[str]:
    for person in User.objects.filter(is_auditor=True, is_active=True, groups__isnull=False).distinct():
        yield f'"{person}" is an auditor, so their roles give them no vote: {", ".join(person.roles)}.'


def apply_agents(entries: Entries, *, actor: Actor) -> Iterator[trail.Change | None]:
    for place, entry in each("agents", entries):
        agent = Agent.objects.filter(name=entry["name"]).first() or Agent()
        if "owner" in entry:
            entry["owner"] = (
                find(User, entry["owner"], f"{place}.owner", key="username") if entry["owner"] else None
            )
        yield trail.save(assign(agent, entry, place), actor=actor)
