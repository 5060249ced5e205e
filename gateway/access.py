"""Who may connect to a server behind the gateway."""

from typing import NamedTuple

from accounts import keys
from accounts.models import Caller
from core import exactjson
from core.errors import Forbidden, NotFound, Problem
from gateway.models import McpServer, servers
from gateway.oauth import services as oauth


class Unauthorized(Problem):
    status = 401
    code = "invalid_key"


class Connection(NamedTuple):
    server: McpServer
    caller: Caller
    oauth_id: int | None = None  # The ClientConnection, if a person signed in.

    @property
    def identity(self) -> str:
        """Whatever is kept for one connection is kept under this, so no two callers share anything."""
        return f"{self.caller.actor.kind} {self.caller.pk} at mcp {self.server.pk}"

    def digest(self, *parts: object) -> str:
        return exactjson.fingerprint([self.identity, *parts])


def connect(name: str, secret: str, earlier: Connection | None = None) -> Connection:
    """Checked anew for each request, and again before a call that has waited runs."""
    if not secret:
        raise Unauthorized('Sign in, or send a key as "Authorization: Bearer KEY".')
    caller: Caller
    try:
        if secret.startswith(oauth.PREFIX):
            signed_in = oauth.verified(secret, name, known_id=earlier.oauth_id if earlier else None)
            caller, oauth_id = signed_in.user, signed_in.pk
        else:
            caller, oauth_id = keys.verified(secret, mcp_server=name).holder, None
    except keys.Refused as error:
        raise Unauthorized(str(error), code=error.code) from None
    if (server := servers().get(name)) is None:
        raise NotFound(f'There is no MCP server "{name}".')
    if not server.admits(caller):
        raise Forbidden(f'{caller} may not use the MCP server "{name}". Ask an administrator.')
    return Connection(server, caller, oauth_id)
