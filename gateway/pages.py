"""A server's page for administrators, and a person's own connections."""

import json
from typing import Any, NamedTuple

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.views.decorators.http import require_POST

from accounts.callers import SignedInRequest
from core.errors import Problem
from core.pages import for_administrators, page
from gateway import pins
from gateway.models import ClientConnection, McpServer, servers
from gateway.oauth import services as oauth
from gateway.oauth.clients import place_of
from reviews.pages.evidence import changes_between


class Offer(NamedTuple):
    name: str
    definition: dict[str, Any]
    digest: str
    changes: list[dict[str, Any]] | None  # None for a new tool.


def url_of(server: McpServer) -> str:
    return reverse("admin:gateway_mcpserver_overview", args=[server.pk])


@for_administrators
def server_page(request: SignedInRequest, server_id: int) -> HttpResponse:
    server = get_object_or_404(McpServer, pk=server_id)
    if request.method == "POST":
        if "accept" in request.POST:
            _accept(request, server)
        else:
            test_connection(request, server)
        return redirect(url_of(server))
    pinned = server.pinned or {}
    offers = [
        Offer(
            name, each, pins.digest_of(each), changes_between(pinned[name], each) if name in pinned else None
        )
        for name, each in server.offered.items()
    ]
    tools = [each for name, each in sorted(pinned.items()) if name not in server.offered]
    return page(
        request,
        "gateway/server.html",
        title=f"MCP server {server}",
        server=server,
        offers=offers,
        tools=tools,
        snippets=_snippets(server),
        connections=_live(server.connections.all()),
    )


@login_required
def my_connections(request: SignedInRequest) -> HttpResponse:
    usable = [(each, _snippets(each)) for each in servers().values() if each.admits(request.user)]
    connections = _live(request.user.connections.all())
    return page(
        request, "gateway/connections.html", title="My connections", usable=usable, connections=connections
    )


@require_POST
@login_required
def revoke(request: SignedInRequest, connection_id: int) -> HttpResponse:
    person = request.user
    theirs = ClientConnection.objects.all() if person.is_superuser else person.connections.all()
    if not (connection := theirs.filter(pk=connection_id).first()):
        messages.info(request, "That connection has ended already.")
        return redirect("my-connections")
    oauth.revoke(connection, actor=person.actor)
    messages.success(request, f"{connection.client_name} can no longer use {connection.server}.")
    return redirect("my-connections" if connection.user == person else url_of(connection.server))


def _live(connections: QuerySet[ClientConnection]) -> list[tuple[ClientConnection, str]]:
    started = connections.exclude(renewed_at=None).select_related("user", "server")
    return [(each, place_of(each.redirect_uri)) for each in started if each.is_live]


def test_connection(request: SignedInRequest, server: McpServer) -> None:
    from gateway import upstream  # Most commands load the admin, and need no HTTP client.

    try:
        listed = upstream.list_tools_now(server)
    except Problem as problem:
        messages.error(request, problem.detail)
    else:
        pins.note(server, listed, is_whole=True, actor=request.user.actor)
        messages.success(request, f"It answered, with {len(listed)} tool{'' if len(listed) == 1 else 's'}.")


def _accept(request: SignedInRequest, server: McpServer) -> None:
    digest, _, name = request.POST["accept"].partition(" ")
    try:
        pins.accept(server, {name: digest}, actor=request.user.actor)
    except Problem as problem:
        messages.error(request, problem.detail)
    else:
        messages.success(request, f"Clients can now use {name}.")


def _snippets(server: McpServer) -> list[tuple[str, str]]:
    entry = {"type": "http", "url": server.endpoint}
    return [
        ("Claude Code", f"claude mcp add --transport http {server} {server.endpoint}"),
        ("Cursor, in .cursor/mcp.json", json.dumps({"mcpServers": {server.name: entry}}, indent=2)),
        ("VS Code, in .vscode/mcp.json", json.dumps({"servers": {server.name: entry}}, indent=2)),
    ]
