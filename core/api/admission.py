"""Deciding which requests get a thread. Under overload the rest are refused, and none waits for ever."""

import asyncio
from contextlib import suppress

from core.api.asgi import Message, Receive, Scope, Send, refuse, replaying
from core.api.longpoll import CAN_WAIT
from core.api.threads import Threads
from core.errors import Unavailable

QUEUE_SECONDS = 5
LONG_POLL_QUEUE_SECONDS = 30  # Its caller has asked to wait, and thousands come back at once after a restart.
MOST_QUEUED = 5000
ANSWER_SECONDS = 30
SEND_SECONDS = 30


class Admission:
    """Lets `size` requests into Django at once. The others queue here, where they can still be dropped.

    A thread cannot be stopped, so a request that has timed out keeps its place until it has ended.
    """

    def __init__(self, threads: Threads, *, size: int, answer_seconds: float = ANSWER_SECONDS) -> None:
        self.threads, self.answer_seconds = threads, answer_seconds
        self._places, self._queued = asyncio.Semaphore(size), 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        body = (await receive()).get("body", b"")  # All of it. Only a disconnect can follow.
        is_long_poll = scope["method"] == "GET" and CAN_WAIT in scope
        if not await self._enter(receive, LONG_POLL_QUEUE_SECONDS if is_long_poll else QUEUE_SECONDS):
            detail = "The server is too busy to take this request now. Try again."
            return await refuse(scope, send, Unavailable(detail, code="overloaded"))
        try:
            if scope["path"].startswith("/api/v1/"):
                for message in await self._answer_whole(scope, body):
                    await send(message)
            else:
                await self._stream(scope, replaying(body, then=receive), send)
        except TimeoutError:
            detail = "The server did not answer in time. The request may still take effect."
            await refuse(scope, send, Unavailable(detail, code="timeout"))
        return None

    async def _answer_whole(self, scope: Scope, body: bytes) -> list[Message]:
        """It starts no task, since each further round of the event loop takes the GIL from the threads."""
        work = None
        try:
            async with self.threads.turn(), asyncio.timeout(self.answer_seconds):
                work = self.threads.submit(scope, body)
                return await asyncio.wrap_future(work)
        finally:
            if work is None or work.done():
                self._places.release()
            else:
                asyncio.wrap_future(work).add_done_callback(self._free_place)

    async def _stream(self, scope: Scope, receive: Receive, send: Send) -> None:
        reply = _Reply(send)
        work = asyncio.ensure_future(self.threads.streaming(scope, receive, reply))
        work.add_done_callback(self._free_place)
        await asyncio.wait([work], timeout=self.answer_seconds)
        if not (work.done() or reply.has_begun):
            reply.is_dropped = True
            raise TimeoutError
        await work

    def _free_place(self, _: object) -> None:
        self._places.release()

    async def _enter(self, receive: Receive, patience: float) -> bool:
        if not self._places.locked():
            return await self._places.acquire()
        if self._queued >= MOST_QUEUED:
            return False
        self._queued += 1
        place, hang_up = asyncio.ensure_future(self._places.acquire()), asyncio.ensure_future(receive())
        try:
            seconds = min(patience, self.answer_seconds)
            await asyncio.wait([place, hang_up], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            return place.done()
        finally:
            self._queued -= 1
            place.cancel()
            hang_up.cancel()


class _Reply:
    """Sends a reply, and gives up on a caller who stops reading it, since a stream would hold its thread."""

    def __init__(self, send: Send) -> None:
        self.send, self.has_begun, self.is_dropped = send, False, False

    async def __call__(self, message: Message) -> None:
        if not self.is_dropped:
            self.has_begun = self.is_dropped = True
            with suppress(TimeoutError):
                async with asyncio.timeout(SEND_SECONDS):
                    await self.send(message)
                self.is_dropped = False
