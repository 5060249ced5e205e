"""Reaching the server behind the proxy over streamable HTTP."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import httpx

from secondkey.mcp import messages, transport
from secondkey.mcp.messages import Message
from secondkey.mcp.streams import Stream
from secondkey.mcp.upstreams import EXIT_SECONDS
from secondkey.protocol import NEVER_SENT

FOLLOW_SECONDS = 2


class Http:
    """Streamable HTTP. A request is sent again only if the server has forgotten the session."""

    def __init__(self, url: str, headers: dict[str, str]) -> None:
        self.address, self.name, self.identity = url, httpx.URL(url).host, [url, headers]
        self._http = httpx.AsyncClient(
            timeout=httpx.Timeout(None, connect=10), limits=httpx.Limits(max_connections=None)
        )
        self._transport = transport.Transport(self._http, url, headers)
        self._session: dict[str, str] = {}
        self._handshake: list[Message] = []
        self._queue: asyncio.Queue[tuple[Message, Any]] = asyncio.Queue()
        self._open: dict[Any, asyncio.Task[None]] = {}

    async def start(self) -> None:
        """Nothing connects before the first message."""

    def send(self, message: Message, schema: Any = None) -> None:
        self._queue.put_nowait((message, schema))

    async def listen(self, receive: Callable[[bytes], None]) -> None:
        self._receive = receive
        while True:
            message, schema = await self._queue.get()
            method = message.get("method")
            if method in ("initialize", "notifications/initialized"):
                self._handshake = [*self._handshake[: method != "initialize"], message]
            if method and "id" in message:
                self._track(message["id"], self._post(message, schema))
            elif method == "notifications/cancelled" and not self._handshake:
                # Without a session, hanging up is how a request is cancelled.
                if task := self._open.get(messages.params_of(message).get("requestId")):
                    task.cancel()
            else:
                await self._post(
                    message, schema
                )  # In order, since "initialized" must come before what follows.
                if method == "notifications/initialized":
                    self._track(object(), self._follow())

    async def close(self) -> None:
        for task in list(self._open.values()):
            task.cancel()
        if "Mcp-Session-Id" in self._session:
            with suppress(httpx.HTTPError):
                async with self._transport.request("DELETE", self._session, timeout=EXIT_SECONDS):
                    pass
        await self._http.aclose()

    def _track(self, key: Any, work: Any) -> None:
        self._open[key] = task = asyncio.create_task(work)
        task.add_done_callback(lambda _: self._open.pop(key, None))

    async def _post(
        self, message: Message, schema: Any, *, relay: bool = True, may_renew: bool = True
    ) -> None:
        status, trouble = None, "closed the connection without an answer"
        may_have_run = True
        is_handshake = message.get("method") == "initialize"
        headers = (
            transport.routing(message, schema)
            if messages.is_stateless(message)
            else {}
            if is_handshake
            else dict(self._session)
        )
        try:
            async with self._transport.post(message, headers) as response:
                if response.status_code == 404 and "Mcp-Session-Id" in headers and may_renew:
                    for step in self._handshake:
                        await self._post(step, None, relay=False, may_renew=False)
                    self._track(object(), self._follow())
                    return await self._post(message, schema, may_renew=False)
                status = response.status_code
                if not response.is_success:
                    trouble = f"answered HTTP {status}"
                    if status in (307, 308):
                        trouble += " with a redirect to another origin or in a loop, which is not followed"
                    may_have_run = transport.may_have_run(response)
                async for reply in self._transport.replies(response, headers):
                    is_answer = "method" not in reply and "id" in message
                    if is_answer and is_handshake:
                        self._begin_session(response, reply)
                    if relay:
                        self._receive(messages.encode(reply | {"id": message["id"]} if is_answer else reply))
                    if is_answer:
                        return None
        except httpx.HTTPError as error:
            # Once the server has taken the request, failing to connect again says nothing of the call.
            if status is None and isinstance(error, NEVER_SENT):
                may_have_run = False
            trouble = f"could not be reached ({type(error).__name__})"
        if relay and "method" in message and "id" in message:
            code = messages.INTERNAL_ERROR if may_have_run else messages.INVALID_REQUEST
            trouble += ", so the request may or may not have run" if may_have_run else ""
            self._receive(messages.encode(messages.error(message["id"], code, f"{self.name} {trouble}.")))
        return None

    def _begin_session(self, response: httpx.Response, reply: Message) -> None:
        given = {
            "Mcp-Session-Id": response.headers.get("Mcp-Session-Id"),
            "MCP-Protocol-Version": reply.get("result", {}).get("protocolVersion"),
        }
        self._session = {name: value for name, value in given.items() if value}

    async def _follow(self) -> None:
        """What the server says outside any request, such as that a list has changed."""
        session, stream = self._session, Stream(pause=FOLLOW_SECONDS)
        while session is self._session and "Mcp-Session-Id" in session:
            with suppress(httpx.HTTPError):
                async with self._transport.request("GET", session | stream.position) as response:
                    if response.is_client_error and not stream.position:
                        return
                    if response.is_client_error:
                        stream.last_id = b""  # The server may have forgotten that event.
                    async for reply in stream.replies(response):
                        self._receive(messages.encode(reply))
            await asyncio.sleep(stream.pause)
