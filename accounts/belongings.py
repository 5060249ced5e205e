"""What depends on a person, and so needs someone else when they leave. Each app registers its own kinds."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from django.urls import reverse
from django.utils import timezone
from django.utils.http import urlencode

from accounts.models import User


class Belonging(NamedTuple):
    kind: str
    name: str
    url: str  # Where an administrator hands it over, or ends it.
    consequence: str  # Of its person being inactive.
    needs_heir: bool = True

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


Finder = Callable[[User], Iterator[Belonging]]

_finders: list[Finder] = []


def register(finder: Finder) -> Finder:
    _finders.append(finder)
    return finder


def of(person: User) -> list[Belonging]:
    return sorted(each for finder in _finders for each in finder(person))


def left_behind() -> Iterator[str]:
    """Yield a warning for each inactive person who still owns something."""
    for person in User.objects.filter(is_active=False):
        if left := [str(each) for each in of(person) if each.needs_heir]:
            yield f'"{person}" is inactive, and still has: {", ".join(left)}.'


@register
def _agents(person: User) -> Iterator[Belonging]:
    for agent in person.agents.filter(is_active=True):
        url = reverse("admin:accounts_agent_change", args=[agent.pk])
        yield Belonging("agent", agent.name, url, "It keeps working, and its owner's notices reach nobody.")


@register
def _keys(person: User) -> Iterator[Belonging]:
    url = f"{reverse('admin:accounts_key_changelist')}?{urlencode({'q': person.username})}"
    consequence = "It stops, and works again if they are reactivated, unless you revoke it."
    for key in person.keys.filter(revoked_at=None).exclude(expires_at__lte=timezone.now()):
        yield Belonging("key", f"{key} {key.label}".strip(), url, consequence, needs_heir=False)


@register
def _deputyships(person: User) -> Iterator[Belonging]:
    for other in User.objects.filter(deputy=person, is_active=True):
        url = reverse("admin:accounts_user_change", args=[other.pk])
        yield Belonging("deputy for", other.username, url, "Nobody decides in that person's place.")
