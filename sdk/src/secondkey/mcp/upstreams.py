"""The two ways to reach the server behind the proxy."""

import asyncio
import base64
import os
import re
import shutil
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

import httpx

from secondkey.mcp import messages
from secondkey.mcp.messages import Message
from secondkey.protocol import NEVER_SENT, logger

MAX_LINE_BYTES = 2**30
EXIT_SECONDS = 1.5
RESUME_SECONDS = 0.5


class Upstream(Protocol):
    name: str  # For reviewers, so with no credential in it.
    identity: Any  # All that could make it another server. An approval for one must not run on another.

    async def start(self) -> None: ...

    async def listen(self, receive: Callable[[bytes], None]) -> None:
        """Until the server has gone."""

    def send(self, message: Message, schema: Any = None) -> None:
        """`schema` is that of the tool which the message calls."""

    async def close(self) -> None: ...


class Command:
    def __init__(self, words: list[str]) -> None:
        self.address = words
        # With our key, the server behind us could claim approvals and report outcomes.
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith("SECONDKEY_")
        }
        self.identity = [words, Path.cwd(), self.environment]
        self.name = " ".join(
            Path(word).name
            for word in words[:3]
            if not word.startswith("-") and "=" not in word and "://" not in word
        )

    async def start(self) -> None:
        program, pipe = shutil.which(self.address[0]) or self.address[0], asyncio.subprocess.PIPE
        self.process = await asyncio.create_subprocess_exec(
            program, *self.address[1:], stdin=pipe, stdout=pipe, env=self.environment, limit=MAX_LINE_BYTES
        )

    async def listen(self, receive: Callable[[bytes], None]) -> None:
        assert self.process.stdout
        async for line in self.process.stdout:
            receive(line)

    def send(self, message: Message, schema: Any = None) -> None:
        assert self.process.stdin
        self.process.stdin.write(messages.encode(message))

    async def close(self) -> None:
        assert self.process.stdin
        for stop in (self.process.stdin.close, self.process.terminate, self.process.kill):
            with suppress(ProcessLookupError, TimeoutError):
                stop()
                await asyncio.wait_for(self.process.wait(), EXIT_SECONDS)
                return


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
                await self._http.delete(self.address, headers=self._session, timeout=EXIT_SECONDS)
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
            _routing(message, schema)
            if messages.is_stateless(message)
            else {}
            if is_handshake
            else dict(self._session)
        )
        try:
            async with self._http.stream(
                "POST",
                self.address,
                content=messages.encode(message),
                headers=headers | {"Content-Type": "application/json"},
            ) as response:
                if response.status_code == 404 and "Mcp-Session-Id" in headers and may_renew:
                    for step in self._handshake:
                        await self._post(step, None, relay=False, may_renew=False)
                    self._track(object(), self._follow())
                    return await self._post(message, schema, may_renew=False)
                status = response.status_code
                if not response.is_success:
                    trouble = f"answered HTTP {status}"
                    # A 302 or 303 is also how many servers say "done".
                    may_have_run = response.is_server_error or status in (302, 303)
                async for reply in self._resumed(response):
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

    async def _resumed(self, response: httpx.Response) -> AsyncIterator[Message]:
        """A server may end a stream early, to be asked again for what follows its last event."""
        position: dict[str, str] = {}
        async for reply in _replies(response, position):
            yield reply
        while position and self._session:
            await asyncio.sleep(RESUME_SECONDS)
            async with self._http.stream("GET", self.address, headers=self._session | position) as rest:
                if not rest.is_success:
                    return
                async for reply in _replies(rest, position):
                    yield reply

    def _begin_session(self, response: httpx.Response, reply: Message) -> None:
        given = {
            "Mcp-Session-Id": response.headers.get("Mcp-Session-Id"),
            "MCP-Protocol-Version": reply.get("result", {}).get("protocolVersion"),
        }
        self._session = {name: value for name, value in given.items() if value}

    async def _follow(self) -> None:
        """What the server says outside any request, such as that a list has changed."""
        session = self._session
        while session is self._session and "Mcp-Session-Id" in session:
            with suppress(httpx.HTTPError):
                async with self._http.stream("GET", self.address, headers=session) as response:
                    if response.is_client_error:
                        return
                    async for reply in _replies(response, {}):
                        self._receive(messages.encode(reply))
            await asyncio.sleep(2)


async def _replies(response: httpx.Response, position: dict[str, str]) -> AsyncIterator[Message]:
    is_stream = response.headers.get("Content-Type", "").startswith("text/event-stream")
    async for text in _events(response, position) if is_stream else _whole(response):
        try:
            reply = messages.read_reply(text) if text.strip() else None
        except ValueError:
            logger.warning("The MCP server sent something that is not JSON.")
            continue
        if isinstance(reply, dict) and "jsonrpc" in reply:
            yield reply


async def _whole(response: httpx.Response) -> AsyncIterator[bytes]:
    yield await response.aread()


async def _events(response: httpx.Response, position: dict[str, str]) -> AsyncIterator[bytes]:
    # By bytes, because aiter_lines() also splits at U+2028, which JSON text may hold.
    unread, data = bytearray(), list[bytes]()
    async for chunk in response.aiter_bytes():
        unread += chunk
        if b"\n" not in chunk:
            continue
        *lines, unread = unread.split(b"\n")
        for line in (bytes(each).removesuffix(b"\r") for each in lines):
            if line.startswith(b"data:"):
                data.append(line[5:])
            elif line.startswith(b"id:"):
                position["Last-Event-ID"] = line[3:].strip().decode(errors="replace")
            elif not line and data:
                yield b"\n".join(data)
                data = []


def _routing(message: Message, schema: Any) -> dict[str, str]:
    """Headers that repeat the body. They are made from it as it is sent, so an edit reaches both."""
    params = messages.params_of(message)
    headers = {
        "MCP-Protocol-Version": messages.meta_of(message)[messages.VERSION],
        "Mcp-Method": message.get("method"),
    }
    headers["Mcp-Name"] = params.get("name", params.get("uri"))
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
