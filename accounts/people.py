"""Changing a person. Other apps can listen for it, since it can leave a review with nobody to decide it."""

from collections.abc import Callable, Iterable
from datetime import datetime

from django.db import models
from django.utils import timezone
from django.utils.formats import date_format

from accounts.models import User
from audit import trail
from audit.actors import Actor
from core.db.transactions import atomic
from core.errors import Invalid

Watcher = Callable[[User], None]

_watchers: list[Watcher] = []


def on_change(watcher: Watcher) -> Watcher:
    _watchers.append(watcher)
    return watcher


@atomic()
def save(person: User, *, actor: Actor, **related: Iterable[models.Model]) -> trail.Change | None:
    # Reactivating counts too, for someone who was deactivated before this was recorded.
    if User.objects.filter(pk=person.pk).exclude(is_active=person.is_active).exists():
        person.signed_out_at = timezone.now()
    change = trail.save(person, actor=actor, **related)
    for watcher in _watchers if change else ():
        watcher(person)
    return change


def deputy_is_away(deputy: User) -> str:
    assert deputy.away_until
    return f"{deputy} is away too, until {date_format(deputy.away_until, 'j M Y')}. Name someone who is here."


def covered_by(deputy: User) -> list[User]:
    """Those who are away, and count on this deputy."""
    return list(User.objects.filter(deputy=deputy, is_active=True, away_until__gt=timezone.now()))


def set_away(person: User, until: datetime | None, deputy: User | None, *, actor: Actor) -> None:
    """Mark a person as away. An `until` of None marks them as back."""
    if until and until <= timezone.now():
        raise Invalid.at("until", "That is in the past.")
    if until and deputy and not deputy.can_stand_in_for(person):
        raise Invalid.at("deputy", "Name another active person.")
    if until and deputy and deputy.is_away:
        raise Invalid.at("deputy", deputy_is_away(deputy))
    person.away_until, person.deputy = until, deputy
    save(person, actor=actor)
