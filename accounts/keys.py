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
MCP_PREFIX = "smcp_"  # A person's key for one endpoint of the gateway.


class Refused(Exception):
    def __init__(self, message: str, code: str = "invalid_key") -> None:
        super().__init__(message)
        self.code = code


@atomic()
def issue(
    holder: Caller,
    *,
    actor: Actor,
    label: str = "",
    lifetime: timedelta | None = None,
    form_id: UUID | None = None,
    mcp_server: str = "",
) -> str:
    """Create a key and return its secret. Only a digest is stored, so it cannot be read again."""
    if form_id:
        locks.advisory_lock(f"key form {form_id}")
        if made := Key.objects.filter(form_id=form_id).first():
            raise Conflict(
                f"That form has made the key {made} already, and a key cannot be shown again. "
                "If you did not copy it, revoke it and make another."
            )
    secret = (MCP_PREFIX if mcp_server else PREFIX) + secrets.token_hex(24)
    held_by = {"agent" if isinstance(holder, Agent) else "user": holder}
    key = Key.objects.create(
        digest=_digest(secret),
        hint=secret[: len(PREFIX) + 6],
        label=label,
        form_id=form_id,
        mcp_server=mcp_server,
        expires_at=timezone.now() + lifetime if lifetime else None,
        **held_by,
    )
    about = {"holder": holder.actor.name, "hint": key.hint, "mcp_server": mcp_server}
    trail.record("key.created", key, actor=actor, **about)
    return secret


@atomic()
def revoke(key: Key, *, actor: Actor) -> None:
    if Key.objects.filter(pk=key.pk, revoked_at=None).update(revoked_at=timezone.now()):
        trail.record("key.revoked", key, actor=actor, holder=key.holder.actor.name, hint=key.hint)


def verified(secret: str, *, mcp_server: str = "") -> Key:
    """The key, if it works at this endpoint of the gateway, or with no `mcp_server` in the API."""
    key = find(secret)
    if key is None:
        raise Refused("This server does not know that key.")
    if key.revoked_at:
        raise Refused("That key has been revoked.", "revoked_key")
    if key.has_expired:
        raise Refused("That key has expired.", "expired_key")
    if not key.holder.is_active:
        raise Refused("That key's holder has been deactivated.", "inactive_holder")
    if key.user and key.mcp_server != mcp_server:
        if key.mcp_server:
            raise Refused(f"That key works only at /mcp/{key.mcp_server}.")
        raise Refused(f'That key can vote, so no model may hold it. Make one for "{mcp_server}" alone.')
    note_use(key)
    return key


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
    # A release with no gateway would take an endpoint's key for a full one, so it must not find it.
    salt = "mcp " if secret.startswith(MCP_PREFIX) else ""
    return hashlib.sha256((salt + secret).encode()).hexdigest()


@Prepared
def _with_digest(digest: str) -> QuerySet[Key]:
    keys = Key.objects.select_related("user").annotate(generation=snapshot.generation_column())
    return keys.filter(digest=digest)
