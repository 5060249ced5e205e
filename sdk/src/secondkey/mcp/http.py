"""Reaching the server behind the proxy over streamable HTTP."""

import asyncio
import base64
import re
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import httpx

from secondkey.mcp import messages
from secondkey.mcp.messages import Message
from secondkey.mcp.streams import Stream
from secondkey.mcp.upstreams import EXIT_SECONDS
from secondkey.protocol import NEVER_SENT

MAX_REDIRECTS = 5
MAX_FAILED_RESUMES = 3
RESUME_SECONDS = 0.5
FOLLOW_SECONDS = 2


class Http:
    """Streamable HTTP. A request is sent again only if the server has forgotten the session."""

    def __init__(self, url: str, headers: dict[str, str]) -> None:
        self.address, self.name, self.identity = url, httpx.URL(url).host, [url, headers]
        self._http = httpx.AsyncClient(
            headers={"Accept": "application/json, text/event-stream", **headers},
            timeout=httpx.Timeout(None, connect=10),
            limits=httpx.Limits(max_connections=None),
        )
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
                async with self._request("DELETE", self._session, timeout=EXIT_SECONDS):
                    pass
        await self._http.aclose()

    @asynccontextmanager
    async def _request(
        self, method: str, headers: dict[str, str], **options: Any
    ) -> AsyncIterator[httpx.Response]:
        """Follows a 307 or 308, which says that nothing ran. Our headers go to no other origin."""
        url = httpx.URL(self.address)
        for redirects in range(MAX_REDIRECTS + 1):
            async with self._http.stream(method, url, headers=headers, **options) as response:
                moved = response.next_request if response.status_code in (307, 308) else None
                if moved is None or _origin(moved.url) != _origin(url) or redirects == MAX_REDIRECTS:
                    yield response
                    return
            url = url.copy_with(raw_path=moved.url.raw_path)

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
            _routing(message, schema)
            if messages.is_stateless(message)
            else {}
            if is_handshake
            else dict(self._session)
        )
        try:
            as_json = headers | {"Content-Type": "application/json"}
            async with self._request("POST", as_json, content=messages.encode(message)) as response:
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
                    # A 302 or 303 is also how many servers say "done".
                    may_have_run = response.is_server_error or status in (302, 303)
                async for reply in self._resumed(response, headers):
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

    async def _resumed(self, response: httpx.Response, sent: dict[str, str]) -> AsyncIterator[Message]:
        """A stream may end early or be cut. The server is then asked for what follows its last event."""
        stream = Stream(pause=RESUME_SECONDS)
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
                async with self._request("GET", session | sent | position) as rest:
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
                async with self._request("GET", session | stream.position) as response:
                    if response.is_client_error and not stream.position:
                        return
                    if response.is_client_error:
                        stream.last_id = b""  # The server may have forgotten that event.
                    async for reply in stream.replies(response):
                        self._receive(messages.encode(reply))
            await asyncio.sleep(stream.pause)


def _origin(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


def _routing(message: Message, schema: Any) -> dict[str, str]:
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
    for name, inner in schema.get("properties", {}).items() if isinstance(value, dict) else ():
        yield from _mirrored(inner, value.get(name))


def _header_value(value: str | int) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if re.fullmatch("[ -~]*", text) and text == text.strip() and not text.startswith("=?base64?"):
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="
