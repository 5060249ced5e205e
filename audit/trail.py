"""Writing to the audit trail, inside the transaction of the change itself."""

import secrets
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from django.db import models

from audit.actors import Actor
from audit.models import TEXT_DIGEST, Event
from core import exactjson
from core.db.transactions import atomic

# A person or an agent words these, so they can name a customer. They stay outside the chain.
FREE_TEXT = ("reason", "on_behalf_of", "fields", "run_id", "node_id")
EMPTIED = "emptied_events"


def record(type: str, subject: models.Model, /, *, actor: Actor, **data: Any) -> None:
    _event(type, subject, actor, data).save_later()


def record_now(type: str, subject: models.Model, /, *, actor: Actor, **data: Any) -> Event:
    """Write the event at once, for a caller that needs its id."""
    (event := _event(type, subject, actor, data)).save()
    return event


def record_removal(
    type: str, subject: models.Model, /, *, of: models.QuerySet[Event], actor: Actor, **data: Any
) -> None:
    """Remove the free text of these events, and record which they were. That tells it from tampering."""
    ids = list(of.filter(text__isnull=False).values_list("pk", flat=True))
    removal = record_now(type, subject, actor=actor, **data, **{EMPTIED: ids or None})
    models.QuerySet(Event).filter(pk__in=ids).update(text=None, text_salt=None, text_removed_by=removal.pk)


def _event(type: str, subject: models.Model, actor: Actor, data: dict[str, Any]) -> Event:
    data, salt = {key: value for key, value in data.items() if value not in (None, "")}, None
    if text := {key: data.pop(key) for key in FREE_TEXT if key in data}:
        salt = secrets.token_hex(16)
        data[TEXT_DIGEST] = exactjson.digest(text, salt=salt)
    return Event(
        type=type,
        subject_type=str(subject._meta.model_name),
        subject_id=str(subject.pk),
        actor_kind=actor.kind,
        actor_id=actor.id,
        actor_name=actor.name,
        data=data,
        text=text or None,
        text_salt=salt,
    )


class Change(NamedTuple):
    subject: str
    created: bool
    fields: Sequence[str] = ()

    def __str__(self) -> str:
        return (
            f"created {self.subject}" if self.created else f"changed {self.subject}: {', '.join(self.fields)}"
        )


@atomic()
def save(instance: Any, *, actor: Actor, **related: Iterable[models.Model]) -> Change | None:
    """Save a piece of configuration and its many-to-many sets, and record what that changed.

    The model lists the attributes worth recording in `audited`.
    """
    stored = (
        instance._meta.model.objects.select_for_update().filter(pk=instance.pk).first()
        if instance.pk
        else None
    )
    before = _audited_values(stored) if stored else {}
    instance.save()
    for name, members in related.items():
        getattr(instance, name).set(members)
    after = _audited_values(instance._meta.model.objects.get(pk=instance.pk))  # The instance may be stale.
    changed = {name: value for name, value in after.items() if not exactjson.same(before.get(name), value)}
    if not changed:
        return None
    noun = instance._meta.verbose_name
    was = {name: before[name] for name in changed} if stored else None
    type = f"{noun.lower().replace(' ', '_')}.{'changed' if stored else 'created'}"
    record(type, instance, actor=actor, was=was, now=changed)
    return Change(f"{noun} {instance}", created=not stored, fields=list(changed))


def _audited_values(instance: Any) -> dict[str, Any]:
    values = {name: getattr(instance, name) for name in instance.audited}
    return {
        name: str(value) if isinstance(value, models.Model | datetime) else value
        for name, value in values.items()
    }
