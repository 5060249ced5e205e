"""Talking to a server behind the gateway, with its own credential and never the client's."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, suppress
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any, NamedTuple

import httpx
from django.conf import settings

from core import connecting
from core.errors import NotFound, Problem
from core.outbound import Refused, address_of
from core.variables import resolve
from gateway import pins
from gateway.models import McpServer
from secondkey.mcp import messages, transport
from secondkey.mcp.messages import Message
from secondkey.mcp.session import OWN_ID
from secondkey.mcp.streams import TooLarge
from secondkey.mcp.transport import Transport

ANSWER_SECONDS = 30
LISTING_SECONDS = 10
MAX_PAGES = 100
HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
NOT_LET_IN = (401, 403, 407)
HANDSHAKE_VERSION, STATELESS_VERSION = "2025-11-25", "2026-07-28"
CLIENT = {"name": "secondkey", "version": "1"}
# Some servers list a tool only to clients that could answer its requests.
CAPABILITIES: Message = {"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}}


class BadGateway(Problem):
    status = 502
    code = "upstream_failed"


class SessionEnded(NotFound):
    """The 404 tells a client to shake hands again."""

    def __init__(self) -> None:
        super().__init__("The MCP server has ended this session. Begin a new one, and call again.")


class Answer(NamedTuple):
    message: Message | None
    response: httpx.Response


def new_client(proxy: str | None) -> httpx.AsyncClient:
    return httpx.AsyncClient(
        timeout=httpx.Timeout(None, connect=10),
        limits=httpx.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=2),
        verify=connecting.tls_context(),
        proxy=proxy,
        trust_env=False,
        # A cookie from one caller's request would be sent with everyone's.
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
    )


def transport_to(server: McpServer, client_for: Callable[[str | None], httpx.AsyncClient]) -> Transport:
    try:
        # A secret that was read from a file often ends in a line break.
        headers = {name: resolve(value).strip() for name, value in (server.headers or {}).items()}
        url = resolve(server.url)
    except Refused as error:
        raise BadGateway(f'The MCP server "{server}" is not set up. {error}') from None
    for name, value in headers.items():
        if not (HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
            raise BadGateway(f'The MCP server "{server}" is not set up. A header is not plain ASCII text.')
    return Transport(client_for(_proxy_for(url)), url, headers, 4 * settings.SECONDKEY_MAX_BODY_BYTES)


def _proxy_for(url: str) -> str | None:
    proxy = settings.SECONDKEY_OUTBOUND_PROXY
    return proxy if proxy and (address := address_of(url)) and connecting.uses_proxy(*address) else None


def unreachable(error: Exception) -> BadGateway:
    if isinstance(error, TooLarge):
        return BadGateway(str(error))
    return BadGateway(f"The MCP server could not be reached ({type(error).__name__}).")


def check_not_refused(response: httpx.Response) -> None:
    """Passed on, a 401 would send the client to sign in again, though the fault is ours."""
    if response.status_code in NOT_LET_IN or response.is_redirect:
        raise BadGateway(
            f"The MCP server answered HTTP {response.status_code}. Check its address and headers."
        )


async def ask(upstream: Transport, request: Message, headers: dict[str, str]) -> Answer:
    """For a request with a short answer. Whatever else its stream carries is dropped."""
    try:
        async with asyncio.timeout(ANSWER_SECONDS), upstream.post(request, headers) as response:
            check_not_refused(response)
            replies: Any = upstream.replies(response, headers)
            async with aclosing(replies):
                async for reply in replies:
                    if "method" not in reply:
                        return Answer(reply, response)
            return Answer(None, response)
    except TimeoutError:
        raise BadGateway(f"The MCP server gave no answer in {ANSWER_SECONDS} s.") from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise unreachable(error) from None


async def list_tools(upstream: Transport) -> dict[str, Any]:
    """Every tool's definition, in a session of our own."""
    try:
        async with asyncio.timeout(LISTING_SECONDS):
            session = await _shake_hands(upstream)
            try:
                return pins.definitions([tool async for tool in _tools(upstream, session)])
            finally:
                await _end(upstream, session)
    except TimeoutError:
        raise BadGateway(f"The MCP server did not list its tools in {LISTING_SECONDS} s.") from None


def list_tools_now(server: McpServer) -> dict[str, Any]:
    """For a page or a command."""

    async def run() -> dict[str, Any]:
        upstream = transport_to(server, new_client)
        async with upstream.client:
            return await list_tools(upstream)

    return asyncio.run(run())


async def _shake_hands(upstream: Transport) -> dict[str, str] | None:
    """The headers of a new session. None if the server has no handshake."""
    hello = {"protocolVersion": HANDSHAKE_VERSION, "capabilities": CAPABILITIES, "clientInfo": CLIENT}
    reply, response = await ask(upstream, messages.request(f"{OWN_ID}hello", "initialize", hello), {})
    if not (result := messages.object_in(reply or {}, "result")):
        return None
    session = {name: response.headers[name] for name in ["Mcp-Session-Id"] if name in response.headers}
    session["MCP-Protocol-Version"] = str(result.get("protocolVersion"))
    await ask(upstream, messages.notification("notifications/initialized"), session)
    return session


async def _tools(upstream: Transport, session: dict[str, str] | None) -> AsyncIterator[Any]:
    meta = {messages.VERSION: STATELESS_VERSION, messages.CAPABILITIES: CAPABILITIES, messages.CLIENT: CLIENT}
    params: Message = {} if session else {"_meta": meta}
    for page in range(MAX_PAGES):
        request = messages.request(f"{OWN_ID}list-{page}", "tools/list", params)
        reply, response = await ask(upstream, request, session or transport.routing(request, None))
        if session and messages.object_in(reply or {}, "error").get("code") == messages.METHOD_NOT_FOUND:
            return
        result = messages.object_in(reply or {}, "result")
        if not isinstance(result.get("tools"), list):
            raise BadGateway(
                f"It answered HTTP {response.status_code}, with no list of tools. Is it an MCP server?"
            )
        for tool in result["tools"]:
            yield tool
        if not result.get("nextCursor"):
            return
        params = params | {"cursor": result["nextCursor"]}
    raise BadGateway(f"The MCP server's list of tools has over {MAX_PAGES} pages.")


async def _end(upstream: Transport, session: dict[str, str] | None) -> None:
    if session and "Mcp-Session-Id" in session:
        with suppress(httpx.HTTPError):
            async with upstream.request("DELETE", session, timeout=2):
                pass
