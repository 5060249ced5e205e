from collections.abc import Mapping
from typing import Any

from django.conf import settings
from django.core.validators import RegexValidator
from django.db import models
from django.utils import timezone
from django.utils.crypto import constant_time_compare
from django.utils.functional import cached_property

from accounts import directory
from accounts.models import Agent, Caller, Role, User
from core import exactjson, snapshot
from core.fields import ExactJSONField
from core.links import base_url
from core.payloads import kept
from reviews.models import Review
from tools import destinations
from tools.destinations import Destination

NAME_PATTERN = r"[a-z0-9][a-z0-9_-]*"


class McpServer(models.Model):
    """An MCP server behind the gateway. Only Secondkey holds its credential."""

    name = models.CharField(
        max_length=60,
        unique=True,
        validators=[RegexValidator(rf"\A{NAME_PATTERN}\Z", "Use only a to z, digits, - and _.")],
        help_text="With “files”, clients connect to /mcp/files, and policy sees files.read_file.",
    )
    url = kept(models.TextField("address", help_text="Where it speaks streamable HTTP."))
    headers = kept(ExactJSONField(null=True, blank=True))
    agents = models.ManyToManyField(Agent, blank=True, related_name="+", help_text="They may connect.")
    roles = models.ManyToManyField(Role, blank=True, related_name="+", help_text="Their holders may connect.")
    observe = models.BooleanField(
        "only observe",
        default=False,
        help_text="Calls run at once and are only recorded. Deny rules, tools that always need approval, "
        "pinning and the stop switch still apply.",
    )
    pinned = kept(ExactJSONField(null=True, editable=False, help_text="Its accepted tools, by name."))
    offered = kept(ExactJSONField(default=dict, editable=False, help_text="New and changed tools."))

    audited = ["name", "connection", "agent_names", "role_names", "observe"]

    class Meta:
        ordering = ["name"]
        verbose_name = "MCP server"

    def __str__(self) -> str:
        return self.name

    @property
    def endpoint(self) -> str:
        return f"{base_url()}/mcp/{self.name}"

    def admits(self, caller: Caller) -> bool:
        if isinstance(caller, Agent):
            return caller in self.agents.all()
        return caller.is_active and any(directory.holds(caller.pk, role.pk) for role in self.roles.all())

    def is_at(self, url: str) -> bool:
        return url.removesuffix("/").lower() == self.endpoint.lower()

    @property
    def connection(self) -> str:
        """For the audit trail: the host and a digest, because the rest may hold a credential."""
        digest = exactjson.digest([self.url, self.headers], salt=settings.SECRET_KEY)[:12]
        return f"{self.destination.label} {digest}"

    @property
    def agent_names(self) -> list[str]:
        return sorted(agent.name for agent in self.agents.all())

    @property
    def role_names(self) -> list[str]:
        return sorted(role.name for role in self.roles.all())

    @cached_property
    def destination(self) -> Destination:
        return destinations.of_runs({"http": {"url": self.url, "headers": self.headers or {}}})

    def available(self, tool: str) -> dict[str, Any] | None:
        """The tool's pinned definition, unless the server now offers another."""
        return None if tool in self.offered else (self.pinned or {}).get(tool)


class OpenCall(models.Model):
    """A call that waits for people, or for the client to fetch its result. An identical request joins it."""

    key = models.CharField(max_length=64, unique=True, help_text="A digest of the caller and the call.")
    review = models.OneToOneField(Review, models.CASCADE, related_name="+")
    request = models.CharField(max_length=64, db_index=True, help_text="A digest of the one that waits now.")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Open call {self.review_id}"


class ClientConnection(models.Model):
    """A client that a person has allowed to use one server in their name. It holds only digests."""

    user = models.ForeignKey(User, models.CASCADE, related_name="connections")
    server = models.ForeignKey(McpServer, models.CASCADE, related_name="connections")
    client_name = kept(models.TextField())
    client_digest = models.CharField(max_length=64)
    redirect_uri = kept(models.TextField())
    session_hash = models.CharField(max_length=64, help_text="What ends the person's sessions ends this too.")
    code_digest = models.CharField(max_length=64, unique=True)
    code_challenge = models.CharField(max_length=43)
    access_digest = models.CharField(max_length=64, blank=True, db_index=True)
    refresh_digest = models.CharField(max_length=64, blank=True, db_index=True)
    spent_digest = models.CharField(max_length=64, blank=True, db_index=True)
    created_at = models.DateTimeField(default=timezone.now)
    renewed_at = models.DateTimeField(null=True, help_text="When it last got tokens.")
    expires_at = models.DateTimeField()

    class Meta:
        ordering = ["-created_at"]
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.client_name} at {self.server}"

    @property
    def is_live(self) -> bool:
        is_signed_in = constant_time_compare(self.session_hash, self.user.get_session_auth_hash())
        return is_signed_in and self.user.is_active and timezone.now() < self.expires_at


@snapshot.part(McpServer, McpServer.agents.through, McpServer.roles.through, Agent, Role)
def servers() -> Mapping[str, McpServer]:
    return {server.name: server for server in McpServer.objects.prefetch_related("agents", "roles")}
