"""Passing on everything but `tools/call`. On the way back, tools that are not pinned are taken out."""

import asyncio
import time
from collections.abc import Coroutine
from typing import Any

import httpx

from core.errors import Problem
from core.wakeups import hub
from gateway import pins, sessions, upstream
from gateway.exchange import Exchange, in_thread
from gateway.listings import refresh_pins
from secondkey.mcp import messages
from secondkey.mcp.messages import Message
from secondkey.mcp.session import OWN_ID
from secondkey.mcp.streams import Stream

TASKS = "io.modelcontextprotocol/tasks"
RECHECK_ACCESS_SECONDS = 30


async def pass_on(exchange: Exchange, message: Message | None) -> None:
    method = message and message.get("method")
    try:
        if message and "id" in message and method in ("initialize", "server/discover", "tools/list"):
            await _amend(exchange, message)
        else:
            await _while_connected(exchange, _copy(exchange, message))
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise upstream.unreachable(error) from None


async def _amend(exchange: Exchange, request: Message) -> None:
    if exchange.connection.server.pinned is None:
        await refresh_pins(exchange)
    reply, response = await upstream.ask(exchange.upstream, request, exchange.upstream_headers)
    if reply is None:
        reply = messages.error(request["id"], messages.INTERNAL_ERROR, "The MCP server gave no answer.")
    result, headers = messages.object_in(reply, "result"), {}
    await _hide_unpinned(exchange, result)
    # A task's result is fetched later, by a request that could not be held for review.
    capabilities = messages.object_in(result, "capabilities")
    capabilities.pop("tasks", None)
    messages.object_in(capabilities, "extensions").pop(TASKS, None)
    if request["method"] == "initialize" and result:
        client = str(messages.object_in(messages.params_of(request), "clientInfo").get("name"))
        given = response.headers.get("Mcp-Session-Id")
        headers["Mcp-Session-Id"] = sessions.new_id(exchange.connection, given, client)
    await exchange.answer(reply, response.status_code, headers)


async def _hide_unpinned(exchange: Exchange, result: Message) -> None:
    if isinstance(tools := result.get("tools"), list):
        server = exchange.connection.server
        await in_thread(lambda: pins.note(server, pins.definitions(tools), is_whole=False))
        result["tools"] = pins.accepted_among(server, tools)
        if "cacheScope" in result:
            result["cacheScope"] = "private"


async def _copy(exchange: Exchange, message: Message | None) -> None:
    headers, to = exchange.upstream_headers, exchange.upstream
    async with to.post(message, headers) if message else to.request(exchange.method, headers) as response:
        upstream.check_not_refused(response)
        is_stream = Stream.is_carried_by(response)
        # Anything else could be a page, which would then run under our address.
        kind = "text/event-stream" if is_stream else "application/json"
        await exchange.begin(
            response.status_code, {"Content-Type": kind, "X-Content-Type-Options": "nosniff"}
        )
        if exchange.method == "GET" and response.is_success:
            await _filter_events(exchange, response)
        else:
            async for chunk in response.aiter_bytes():
                await exchange.write(chunk)


async def _filter_events(exchange: Exchange, response: httpx.Response) -> None:
    """A client can ask for any stream again, also one that carried a held result or a list of tools."""
    stream = Stream(pause=0, limit=exchange.upstream.limit)
    await exchange.write(b": open\n\n")
    async for message in stream.replies(response):
        if "method" in message or not str(message.get("id")).startswith(OWN_ID):
            await _hide_unpinned(exchange, messages.object_in(message, "result"))
            await exchange.stream(message, stream.last_id)


async def _while_connected(exchange: Exchange, copying: Coroutine[Any, Any, None]) -> None:
    """A stream ends when its client leaves or loses its access, or this server stops."""
    task, checked_at = asyncio.ensure_future(copying), time.monotonic()
    try:
        while not (task.done() or exchange.gone.done() or (hub.closing and exchange.method == "GET")):
            await asyncio.wait([task, exchange.gone], timeout=1, return_when=asyncio.FIRST_COMPLETED)
            if time.monotonic() - checked_at > RECHECK_ACCESS_SECONDS:
                checked_at = time.monotonic()
                await in_thread(exchange.connect)
        if task.done():
            task.result()
    except (Problem, httpx.HTTPError):
        if not exchange.has_begun:
            raise
    finally:
        task.cancel()
    if exchange.has_begun:
        await exchange.write(b"", is_last=True)
