"""One HTTP request to the gateway, on the event loop. It takes a thread only for work in the database."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import httpx
from django.conf import settings
from django.db import close_old_connections

from accounts.authentication import pace
from core import jobs, lookups
from core.api import lookups as waiting_for_lookups
from core.api.asgi import Receive, Scope, Send
from core.db.transactions import memo_scope
from gateway import access, sessions, upstream
from gateway.access import Connection
from gateway.sessions import Session
from secondkey.mcp import messages
from secondkey.mcp.messages import Message
from secondkey.mcp.transport import Transport

T = TypeVar("T")

# Of a client's headers, only these reach the server behind. Its key or token never does.
PASSED_ON = ("accept", "mcp-protocol-version", "last-event-id", "mcp-method", "mcp-name", "mcp-param-")

_threads = ThreadPoolExecutor(settings.SECONDKEY_WEB_THREADS, "gateway")
# A flood of new requests must not hold up the leases and outcomes of calls in flight.
outcome_threads = ThreadPoolExecutor(2, "gateway-outcome")
_client = cache(upstream.new_client)


async def in_thread(work: Callable[[], T], threads: Executor = _threads) -> T:
    """If `work` needs a lookup, such as a fact, that is made without the thread, and `work` runs again."""
    run, found = asyncio.get_running_loop().run_in_executor, dict[str, Any]()
    while True:
        try:
            return await run(threads, _run, work, found)
        except lookups.Needed as needed:
            found[needed.key] = await run(waiting_for_lookups.threads, needed.work)


def _run(work: Callable[[], T], found: dict[str, Any]) -> T:
    try:
        with memo_scope(), lookups.knowing(found):
            return work()
    finally:
        jobs.close_spare_connection()
        close_old_connections()


class Exchange:
    connection: Connection
    session: Session | None = None

    def __init__(self, scope: Scope, name: str, receive: Receive, send: Send) -> None:
        self.method: str = scope["method"]
        self.name, self._send = name, send
        self.headers = httpx.Headers(scope["headers"], encoding="latin-1")
        self.gone = asyncio.ensure_future(receive())  # After the body, only a disconnect can come.
        self.status: int | None = None

    @property
    def has_begun(self) -> bool:
        return self.status is not None

    def connect(self) -> Connection:
        """Call this in a thread."""
        scheme, _, secret = self.headers.get("authorization", "").partition(" ")
        secret = secret.strip() if scheme.lower() == "bearer" else ""
        self.connection = access.connect(self.name, secret, getattr(self, "connection", None))
        return self.connection

    async def open(self) -> None:
        pace.count(self.headers.get("authorization", ""))
        await in_thread(self.connect)
        if session_id := self.headers.get("mcp-session-id"):
            self.session = sessions.read(self.connection, session_id)

    async def as_caller(self, work: Callable[[Connection], T]) -> T:
        """Check the caller's access anew, and then do `work`, in one trip to a thread."""
        return await in_thread(lambda: work(self.connect()))

    @property
    def upstream(self) -> Transport:
        return upstream.transport_to(self.connection.server, _client)

    @property
    def upstream_headers(self) -> dict[str, str]:
        headers = {name.title(): value for name, value in self.headers.items() if name.startswith(PASSED_ON)}
        if self.session and self.session.upstream:
            headers["Mcp-Session-Id"] = self.session.upstream
        return {name: value for name, value in headers.items() if value.isascii()}

    @property
    def can_stream(self) -> bool:
        return "text/event-stream" in self.headers.get("accept", "")

    async def begin(self, status: int, headers: dict[str, str]) -> None:
        self.status = status
        every = headers | {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
        pairs = [(name.lower().encode(), value.encode("latin-1")) for name, value in every.items()]
        await self._send({"type": "http.response.start", "status": status, "headers": pairs})

    async def write(self, body: bytes, *, is_last: bool = False) -> None:
        await self._send({"type": "http.response.body", "body": body, "more_body": not is_last})

    async def stream(self, message: Message, event_id: bytes = b"") -> None:
        """Send something ahead of the answer, which turns the reply into a stream of events."""
        if not self.has_begun:
            await self.begin(200, {"Content-Type": "text/event-stream"})
        position = b"id: %s\n" % event_id if event_id else b""
        await self.write(b"event: message\n%sdata: %s\n" % (position, messages.encode(message)))

    async def answer(
        self, message: Message, status: int = 200, headers: dict[str, str] | None = None
    ) -> None:
        if self.has_begun:
            await self.stream(message)
            await self.write(b"", is_last=True)
        else:
            body = messages.encode(message)
            framing = {"Content-Type": "application/json", "Content-Length": str(len(body))}
            await self.begin(status, framing | (headers or {}))
            await self.write(body, is_last=True)
