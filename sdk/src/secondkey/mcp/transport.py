"""Streamable HTTP toward an MCP server. The proxy and the server's gateway both use it."""

import asyncio
import base64
import math
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, NamedTuple

import httpx

from secondkey.mcp import messages
from secondkey.mcp.messages import Message
from secondkey.mcp.streams import Stream

ACCEPT = "application/json, text/event-stream"
MAX_REDIRECTS = 5
MAX_FAILED_RESUMES = 3
RESUME_SECONDS = 0.5


class Transport(NamedTuple):
    client: httpx.AsyncClient
    address: str
    headers: dict[str, str]  # For every request.
    limit: float = math.inf  # The most bytes in one message from the server.

    @asynccontextmanager
    async def request(
        self, method: str, headers: dict[str, str], **options: Any
    ) -> AsyncIterator[httpx.Response]:
        """Follows a 307 or 308, which says that nothing ran. Our headers go to no other origin."""
        url, sent = httpx.URL(self.address), httpx.Headers({"Accept": ACCEPT})
        sent.update(self.headers)
        sent.update(headers)
        for redirects in range(MAX_REDIRECTS + 1):
            async with self.client.stream(method, url, headers=sent, **options) as response:
                moved = response.next_request if response.status_code in (307, 308) else None
                if moved is None or _origin(moved.url) != _origin(url) or redirects == MAX_REDIRECTS:
                    yield response
                    return
            url = url.copy_with(raw_path=moved.url.raw_path)

    def post(self, message: Message, headers: dict[str, str]) -> AbstractAsyncContextManager[httpx.Response]:
        as_json = headers | {"Content-Type": "application/json"}
        return self.request("POST", as_json, content=messages.encode(message))

    async def replies(self, response: httpx.Response, sent: dict[str, str]) -> AsyncIterator[Message]:
        """A stream may end early or be cut. The server is then asked for what follows its last event."""
        stream = Stream(pause=RESUME_SECONDS, limit=self.limit)
        # A stateless request has nothing to resume, and a handshake learns its session from this reply.
        can_resume = "Mcp-Method" not in sent
        session = {name: response.headers[name] for name in ["Mcp-Session-Id"] if name in response.headers}
        try:
            async for reply in stream.replies(response):
                yield reply
        except httpx.TransportError:
            if not (can_resume and stream.position):
                raise
        failures = 0
        while can_resume and (position := stream.position):
            await asyncio.sleep(stream.pause)
            try:
                async with self.request("GET", session | sent | position) as rest:
                    if rest.is_server_error:
                        rest.raise_for_status()
                    if not (rest.is_success and stream.is_carried_by(rest)):
                        return
                    failures = 0
                    async for reply in stream.replies(rest):
                        yield reply
            except httpx.HTTPError:
                if (failures := failures + 1) == MAX_FAILED_RESUMES:
                    raise


def may_have_run(response: httpx.Response) -> bool:
    """For a request that got no answer. A 302 or 303 is also how many servers say "done"."""
    return response.is_success or response.is_server_error or response.status_code in (302, 303)


def _origin(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


def routing(message: Message, schema: Any) -> dict[str, str]:
    """Headers that repeat the body. They are made from it as it is sent, so an edit reaches both."""
    params = messages.params_of(message)
    headers = {
        "MCP-Protocol-Version": messages.meta_of(message)[messages.VERSION],
        "Mcp-Method": message.get("method"),
    }
    is_about_task = str(message.get("method")).startswith("tasks/")
    headers["Mcp-Name"] = params.get("taskId") if is_about_task else params.get("name", params.get("uri"))
    headers |= dict(_mirrored(schema, params.get("arguments")))
    return {name: _header_value(value) for name, value in headers.items() if isinstance(value, str | int)}


def _mirrored(schema: Any, value: Any) -> Iterator[tuple[str, Any]]:
    if not isinstance(schema, dict):
        return
    if "x-mcp-header" in schema:
        yield f"Mcp-Param-{schema['x-mcp-header']}", value
    for name, inner in messages.object_in(schema, "properties").items() if isinstance(value, dict) else ():
        yield from _mirrored(inner, value.get(name))


def _header_value(value: str | int) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if re.fullmatch("[ -~]*", text) and text == text.strip() and not text.startswith("=?base64?"):
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="
