"""A person's connections: making one, renewing its tokens, and ending it."""

import hashlib
import secrets
from datetime import timedelta
from typing import Any

from django.db.models import F, Q, QuerySet
from django.utils import timezone

from accounts.keys import Refused
from accounts.models import User
from audit import trail
from audit.actors import SYSTEM, Actor
from core import snapshot
from core.db.prepared import Prepared
from core.db.transactions import atomic
from gateway.models import ClientConnection, McpServer

PREFIX = "stok_"
CODE_LIFETIME = timedelta(minutes=5)
TOKEN_LIFETIME = timedelta(hours=1)
LIFETIME = timedelta(days=30)
# Two windows of one client may renew at once. A later reuse means that someone has a copy.
RENEWAL_RACE = timedelta(minutes=1)


def new_token(*_: object) -> str:
    return PREFIX + secrets.token_hex(24)


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


@atomic()
def allow(server: McpServer, *, actor: User, code: str, client_id: str, **request: str) -> None:
    """Record the person's consent. The connection works once its client has traded the code."""
    now = timezone.now()
    ClientConnection.objects.filter(expires_at__lt=now).delete()
    connection = ClientConnection.objects.create(
        user=actor,
        server=server,
        client_digest=digest(client_id),
        code_digest=digest(code),
        session_hash=actor.get_session_auth_hash(),
        expires_at=now + CODE_LIFETIME,
        **request,
    )
    _record("connection.created", connection, actor.actor)


def redeem(secret: str, client_id: str, *, is_code: bool) -> ClientConnection | None:
    """Lock the connection that this code or refresh token can get tokens for, in the caller's transaction."""
    given, now = digest(secret), timezone.now()
    having = Q(code_digest=given) if is_code else Q(refresh_digest=given) | Q(spent_digest=given)
    connection = ClientConnection.objects.select_for_update().filter(having).first()
    if not (connection and connection.client_digest == digest(client_id) and connection.is_live):
        return None
    if connection.renewed_at and given != connection.refresh_digest:
        if now - connection.renewed_at > RENEWAL_RACE or is_code:
            revoke(connection, actor=SYSTEM, reason="A code or refresh token was used twice.")
        return None
    return connection


def store_tokens(connection: ClientConnection, access_token: str, refresh_token: str) -> None:
    connection.renewed_at, connection.expires_at = timezone.now(), connection.created_at + LIFETIME
    connection.spent_digest = connection.refresh_digest
    connection.access_digest, connection.refresh_digest = digest(access_token), digest(refresh_token)
    connection.save()


def verified(token: str, server_name: str, *, known_id: int | None = None) -> ClientConnection:
    """With `known_id`, the token was good when the request began, and may have been renewed since."""
    connection: Any = _with_id.first(known_id) if known_id else _with_token.first(digest(token))
    if not (connection and connection.is_live):
        raise Refused("That connection has ended. Sign in again.")
    snapshot.use_generation(connection.generation)
    if connection.server_name != server_name:
        raise Refused(f"That token works only at /mcp/{connection.server_name}.")
    if not known_id and timezone.now() - connection.renewed_at > TOKEN_LIFETIME:
        raise Refused("That token has expired.", "expired_key")
    return connection


def with_any_token(token: str) -> ClientConnection | None:
    given = digest(token)
    return ClientConnection.objects.filter(Q(access_digest=given) | Q(refresh_digest=given)).first()


@atomic()
def revoke(connection: ClientConnection, *, actor: Actor, reason: str = "") -> None:
    if ClientConnection.objects.filter(pk=connection.pk).delete()[0]:
        _record("connection.revoked", connection, actor, reason=reason)


def _record(type: str, connection: ClientConnection, actor: Actor, **more: str) -> None:
    about = {"holder": connection.user.username, "client": connection.client_name}
    trail.record(type, connection.server, actor=actor, **about, **more)


def _for_a_request() -> QuerySet[ClientConnection]:
    connections = ClientConnection.objects.select_related("user")
    return connections.annotate(generation=snapshot.generation_column(), server_name=F("server__name"))


@Prepared
def _with_token(digest: str) -> QuerySet[ClientConnection]:
    return _for_a_request().filter(access_digest=digest)


@Prepared
def _with_id(id: int) -> QuerySet[ClientConnection]:
    return _for_a_request().filter(pk=id)
