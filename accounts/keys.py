import hashlib
import secrets
from copy import copy
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from accounts import directory
from accounts.models import Agent, Caller, Key
from audit import trail
from audit.actors import Actor
from core import snapshot
from core.db import locks
from core.db.prepared import Prepared
from core.db.transactions import atomic
from core.errors import Conflict

PREFIX = "skey_"


@atomic()
def issue(
    holder: Caller,
    *,
    actor: Actor,
    label: str = "",
    lifetime: timedelta | None = None,
    form_id: UUID | None = None,
) -> str:
    """Create a key and return its secret. Only a digest is stored, so it cannot be read again."""
    if form_id:
        locks.advisory_lock(f"key form {form_id}")
        if made := Key.objects.filter(form_id=form_id).first():
            raise Conflict(
                f"That form has made the key {made} already, and a key cannot be shown again. "
                "If you did not copy it, revoke it and make another."
            )
    secret = PREFIX + secrets.token_hex(24)
    held_by = {"agent" if isinstance(holder, Agent) else "user": holder}
    key = Key.objects.create(
        digest=_digest(secret),
        hint=secret[: len(PREFIX) + 6],
        label=label,
        form_id=form_id,
        expires_at=timezone.now() + lifetime if lifetime else None,
        **held_by,
    )
    trail.record("key.created", key, actor=actor, holder=holder.actor.name, hint=key.hint)
    return secret


@atomic()
def revoke(key: Key, *, actor: Actor) -> None:
    if Key.objects.filter(pk=key.pk, revoked_at=None).update(revoked_at=timezone.now()):
        trail.record("key.revoked", key, actor=actor, holder=key.holder.actor.name, hint=key.hint)


def find(secret: str) -> Key | None:
    key: Any = _with_digest.first(_digest(secret))
    if key:
        snapshot.use_generation(key.generation)
        key.agent = copy(directory.agents_by_id()[key.agent_id]) if key.agent_id else None
    return key


def note_use(key: Key) -> None:
    """Update `last_used_at` at most once a minute, so that reads do not all become writes."""
    now = timezone.now()
    if key.last_used_at is None or now - key.last_used_at > timedelta(minutes=1):
        Key.objects.filter(pk=key.pk).update(last_used_at=now)


def _digest(secret: str) -> str:
    # A key is 192 random bits, so a slow password hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()


@Prepared
def _with_digest(digest: str) -> QuerySet[Key]:
    keys = Key.objects.select_related("user").annotate(generation=snapshot.generation_column())
    return keys.filter(digest=digest)
