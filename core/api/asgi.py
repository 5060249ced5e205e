"""Reading a request's body before it gets a thread."""

from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

from django.conf import settings
from django.template.loader import render_to_string

from core import exactjson
from core.errors import BodyTooLarge

Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]

FRAMING = (b"content-length", b"transfer-encoding")


def replaying(body: bytes, then: Receive | None = None) -> Receive:
    pending: list[Message] = [{"type": "http.request", "body": body}]

    async def receive() -> Message:
        if pending:
            return pending.pop()
        return await then() if then else {"type": "http.disconnect"}

    return receive


class WholeBodies:
    """A slow sender holds no thread, an oversized body is refused unread, and a chunked one gets a length."""

    def __init__(self, app: App) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_api = scope["path"].startswith("/api/")
        limit = settings.SECONDKEY_MAX_BODY_BYTES if is_api else settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        declared = int(dict(scope["headers"]).get(b"content-length", 0))
        body, more = bytearray(), True
        while more and max(declared, len(body)) <= limit:
            message = await receive()
            if message["type"] == "http.disconnect":
                return
            body += message.get("body", b"")
            more = message.get("more_body", False)
        if max(declared, len(body)) > limit:
            await _refuse(send, BodyTooLarge(settings.SECONDKEY_MAX_BODY_BYTES), as_json=is_api)
            return
        headers = [header for header in scope["headers"] if header[0] not in FRAMING]
        scope["headers"] = [*headers, (b"content-length", b"%d" % len(body))]
        await self.app(scope, replaying(bytes(body), then=receive), send)


async def _refuse(send: Send, problem: BodyTooLarge, *, as_json: bool) -> None:
    if as_json:
        media_type, body = b"application/problem+json", exactjson.dumps(problem.document()).encode()
    else:
        detail = f"{problem.detail} Go back: the form still has what you typed."
        page = render_to_string("error.html", problem.document() | {"detail": detail})
        media_type, body = b"text/html; charset=utf-8", page.encode()
    headers = [(b"content-type", media_type), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": problem.status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
