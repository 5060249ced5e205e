"""Pinning a server's tools. A description is text that a model obeys, so a change needs an administrator."""

from collections.abc import Iterable, Mapping
from typing import Any

from audit import trail
from audit.actors import SYSTEM, Actor
from audit.trail import Change
from core import exactjson
from core.db.transactions import atomic
from core.errors import Conflict
from gateway.models import McpServer, OpenCall
from reviews.models import Execution, Review

PINNED = ("name", "title", "description", "inputSchema", "outputSchema", "annotations")
MAX_NAME_CHARS = 128
MAX_TOOLS = 2000


def definitions(tools: Iterable[Any]) -> dict[str, dict[str, Any]]:
    """The part of each listed tool that is pinned, by name."""
    named = (tool for tool in tools if isinstance(tool, dict) and isinstance(tool.get("name"), str))
    parts = {
        tool["name"]: storable({key: tool[key] for key in PINNED if tool.get(key) is not None})
        for tool in named
        if 0 < len(tool["name"]) <= MAX_NAME_CHARS and tool["name"].isprintable()
    }
    # What cannot be kept whole cannot be read or pinned, so no client sees it.
    return {name: part for name, part in parts.items() if exactjson.TOO_DEEP not in exactjson.scalars(part)}


def storable(sent: Any) -> Any:
    """What a server sent, as JSON that we can store and compare. NaN and Infinity become text."""
    return exactjson.parse(exactjson.dumps(sent), escape=True)


def accepted_among(server: McpServer, tools: Iterable[Any]) -> list[Any]:
    """The listed tools that a client may see."""
    return [
        tool
        for tool in tools
        if any(_is_pinned(server, name, each) for name, each in definitions([tool]).items())
    ]


def note(server: McpServer, listed: Mapping[str, Any], *, is_whole: bool, actor: Actor = SYSTEM) -> None:
    """Compare a listing with the pins. The first whole one becomes the pins."""
    if server.pinned is not None and exactjson.same(_offered(server, listed, is_whole), server.offered):
        return
    with atomic():
        server = McpServer.objects.select_for_update().get(pk=server.pk)
        if server.pinned is None:
            if is_whole:
                server.pinned = dict(listed)
                trail.record("mcp_server.pinned", server, actor=actor, **_about(listed))
        else:
            before, server.offered = server.offered, _offered(server, listed, is_whole)
            if news := {k: v for k, v in server.offered.items() if not exactjson.same(v, before.get(k))}:
                trail.record("mcp_server.tools_offered", server, actor=actor, **_about(news))
        server.save(update_fields=["pinned", "offered"])


@atomic()
def accept(server: McpServer, shown: Mapping[str, str], *, actor: Actor) -> None:
    """`shown` has the digest of each definition that the administrator read."""
    server = McpServer.objects.select_for_update().get(pk=server.pk)
    if any(name not in server.offered or digest_of(server.offered[name]) != shown[name] for name in shown):
        raise Conflict("The server has changed that tool again since you read it. Read it as it is now.")
    accepted = {name: server.offered.pop(name) for name in shown}
    server.pinned = (server.pinned or {}) | accepted
    server.save(update_fields=["pinned", "offered"])
    trail.record("mcp_server.tools_accepted", server, actor=actor, **_about(accepted))
    _judge_open_calls_again(server)


@atomic()
def save(server: McpServer, *, actor: Actor, **related: Any) -> Change | None:
    if server.pk:  # The caller's copy of these may be old.
        stored = McpServer.objects.select_for_update().get(pk=server.pk)
        server.pinned, server.offered = stored.pinned, stored.offered
    if change := trail.save(server, actor=actor, **related):
        _judge_open_calls_again(server)
    return change


def schemas() -> dict[str, Any]:
    """By the names that policy sees. A server that has not answered yet may have any tool."""
    return {
        f"{server}.{name}": definition.get("inputSchema")
        for server in McpServer.objects.all()
        for name, definition in ({"*": {}} if server.pinned is None else server.pinned).items()
    }


def digest_of(definition: Any) -> str:
    return exactjson.fingerprint(definition)


def _is_pinned(server: McpServer, name: str, definition: Any) -> bool:
    return exactjson.same((server.pinned or {}).get(name), definition)


def _offered(server: McpServer, listed: Mapping[str, Any], is_whole: bool) -> dict[str, Any]:
    known = dict(listed) if is_whole else server.offered | listed
    differing = [(name, each) for name, each in known.items() if not _is_pinned(server, name, each)]
    # Changed tools come first, so that a flood of new ones cannot hide a change.
    return dict(sorted(differing, key=lambda pair: pair[0] not in (server.pinned or {}))[:MAX_TOOLS])


def _about(tools: Mapping[str, Any]) -> dict[str, Any]:
    return {"tools": sorted(tools)[:100], "digest": digest_of(dict(tools))}


def _judge_open_calls_again(server: McpServer) -> None:
    """Their destination may have changed, which the digest of policy and tool does not cover."""
    waiting = Review.objects.filter(pk__in=OpenCall.objects.values("review"), execution=Execution.UNCLAIMED)
    waiting.filter(tool__startswith=f"{server.name}.").update(judged_under="")
