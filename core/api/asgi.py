"""On the event loop: reading a request's body, and refusing a request."""

import asyncio
import re
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

from django.conf import settings
from django.template.loader import render_to_string

from core import exactjson
from core.errors import AttachmentTooLarge, BodyTooLarge, Problem, TooSlow, Unavailable

Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]

FRAMING = (b"content-length", b"transfer-encoding")
PROBES = ("/healthz", "/readyz")
UPLOADS = "/api/v1/attachments"
START_FORM = re.compile(r"/admin/workflows/workflow/\d+/")  # It takes files.
STALL_SECONDS = 10
SLOWEST_BYTES_A_SECOND = 10_000
SMALL_BODY_BYTES = 64 * 1024
MOST_BYTES_HELD = 128 * 1024 * 1024


def replaying(body: bytes, then: Receive | None = None) -> Receive:
    pending: list[Message] = [{"type": "http.request", "body": body}]

    async def receive() -> Message:
        if pending:
            return pending.pop()
        return await then() if then else {"type": "http.disconnect"}

    return receive


class WholeBodies:
    """Reads a request's body before it gets a thread, and gives a chunked one a length.

    It refuses a body that is too large or that stalls, and large ones once they would fill the memory.
    """

    def __init__(self, app: App) -> None:
        self.app = app
        self._bytes_held = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        body = bytearray()
        try:
            try:
                is_whole = await self._read(scope, receive, body)
            except Problem as problem:
                return await refuse(scope, send, problem, close=isinstance(problem, TooSlow))
            if is_whole:
                headers = [header for header in scope["headers"] if header[0] not in FRAMING]
                scope["headers"] = [*headers, (b"content-length", b"%d" % len(body))]
                await self.app(scope, replaying(bytes(body), then=receive), send)
        finally:
            self._bytes_held -= len(body)
        return None

    async def _read(self, scope: Scope, receive: Receive, body: bytearray) -> bool:
        """False if the caller hung up."""
        is_api = scope["path"].startswith(("/api/", "/mcp/"))
        limit = settings.SECONDKEY_MAX_BODY_BYTES if is_api else settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        if is_upload := scope["path"].rstrip("/") == UPLOADS:
            limit = settings.SECONDKEY_MAX_ATTACHMENT_BYTES
        elif is_upload := bool(START_FORM.fullmatch(scope["path"])):
            limit += settings.SECONDKEY_MAX_ATTACHMENT_BYTES
        declared = int(dict(scope["headers"]).get(b"content-length", 0))
        clock = asyncio.get_running_loop().time
        started, more = clock(), True
        while max(declared, len(body)) <= limit:
            if len(body) > SMALL_BODY_BYTES and self._bytes_held > max(MOST_BYTES_HELD, 2 * limit):
                raise Unavailable(
                    "The server is busy with other large requests. Try again.", code="overloaded"
                )
            if not more:
                return True
            deadline = min(clock(), started + len(body) / SLOWEST_BYTES_A_SECOND) + STALL_SECONDS
            try:
                async with asyncio.timeout_at(deadline):
                    message = await receive()
            except TimeoutError:
                raise TooSlow("The request's body stopped coming, or came too slowly.") from None
            if message["type"] == "http.disconnect":
                return False
            body += (piece := message.get("body", b""))
            self._bytes_held += len(piece)
            more = message.get("more_body", False)
        if is_upload:
            raise AttachmentTooLarge(settings.SECONDKEY_MAX_ATTACHMENT_BYTES)
        raise BodyTooLarge(settings.SECONDKEY_MAX_BODY_BYTES)


async def refuse(scope: Scope, send: Send, problem: Problem, *, close: bool = False) -> None:
    """Answer without Django, and so without a thread."""
    if not scope["path"].startswith(("/api/", "/mcp/", *PROBES)):
        advice = " Go back: the form still has what you typed." if scope["method"] == "POST" else ""
        page = render_to_string("error.html", problem.document() | {"detail": problem.detail + advice})
        media_type, body = b"text/html; charset=utf-8", page.encode()
    else:
        media_type, body = b"application/problem+json", exactjson.dumps(problem.document()).encode()
    headers = [(b"content-type", media_type), (b"content-length", b"%d" % len(body))]
    headers += [(b"retry-after", b"%d" % problem.retry_after)] if problem.retry_after else []
    headers += [(b"connection", b"close")] if close else []
    await send({"type": "http.response.start", "status": problem.status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
