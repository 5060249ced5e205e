"""What a client carries for us between requests, signed, so that any process can take the next one."""

import secrets
from typing import Any, NamedTuple
from uuid import UUID

from django.core import signing

from core.errors import NotFound
from gateway.access import Connection


class Session(NamedTuple):
    upstream: str | None  # The id that the server behind gave it.
    client: str
    nonce: str


class Paused(NamedTuple):
    """A call whose tool has asked the client for input."""

    review_id: UUID
    number: int
    state: Any  # The tool's own `requestState`.


def new_id(connection: Connection, upstream: str | None, client: str) -> str:
    return signing.dumps([upstream, client[:40], secrets.token_hex(8)], salt=f"session {connection.identity}")


def read(connection: Connection, session_id: str) -> Session:
    """A session works only for the caller who began it."""
    try:
        return Session(*signing.loads(session_id, salt=f"session {connection.identity}"))
    except signing.BadSignature:
        raise NotFound("There is no such session. Begin a new one.") from None


def state_of(connection: Connection, paused: Paused) -> str:
    return signing.dumps([str(paused.review_id), *paused[1:]], salt=f"paused {connection.identity}")


def paused_by(connection: Connection, state: Any) -> Paused | None:
    try:
        review_id, *rest = signing.loads(str(state), salt=f"paused {connection.identity}")
    except signing.BadSignature:
        return None
    return Paused(UUID(review_id), *rest)
