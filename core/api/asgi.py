"""Between the event loop and Django's threads."""

import asyncio
from collections.abc import Awaitable, Callable, MutableMapping
from contextlib import closing
from io import BytesIO
from typing import Any

from a2wsgi.wsgi import WSGIMiddleware, build_environ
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


class Threads:
    """Django on a pool of threads. An API reply is never streamed, so it takes one trip there and back."""

    def __init__(self, django: Any, *, count: int) -> None:
        self.django = django
        self.streaming: Any = WSGIMiddleware(django, workers=count)
        self.executor = self.streaming.executor

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not scope["path"].startswith("/api/v1/"):
            return await self.streaming(scope, receive, send)
        body = (await receive()).get("body", b"")  # All of it, from WholeBodies.
        answer = asyncio.get_running_loop().run_in_executor(self.executor, self._answer, scope, BytesIO(body))
        for message in await answer:
            await send(message)
        return None

    def _answer(self, scope: Any, body: Any) -> list[Message]:
        start: Message = {"type": "http.response.start"}

        def start_response(status: str, headers: list[tuple[str, str]]) -> None:
            start["status"] = int(status[:3])
            start["headers"] = [(name.lower().encode(), text.encode("latin-1")) for name, text in headers]

        with closing(self.django(build_environ(scope, body), start_response)) as chunks:
            return [start, {"type": "http.response.body", "body": b"".join(chunks)}]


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
