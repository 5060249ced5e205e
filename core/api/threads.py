"""Django on a pool of threads."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, closing
from io import BytesIO
from typing import Any

from a2wsgi.wsgi import WSGIMiddleware, build_environ

from core.api.asgi import Message, Scope

# More quick requests at once would only compete for the GIL. One that takes longer stops counting.
QUICK_AT_ONCE, QUICK_SECONDS = 3, 0.03


class Threads:
    """A page goes through `streaming`. An API reply is whole, so it takes one trip there and back."""

    def __init__(self, django: Any, *, count: int) -> None:
        self.django = django
        self.streaming: Any = WSGIMiddleware(django, workers=count)
        self.executor = self.streaming.executor
        self._quick = asyncio.Semaphore(max(count // 2, QUICK_AT_ONCE))

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Wait until few enough quick requests are running, and count this block as one."""
        await self._quick.acquire()
        is_counted = True

        def stop_counting() -> None:
            nonlocal is_counted
            if is_counted:
                is_counted = False
                self._quick.release()

        timer = asyncio.get_running_loop().call_later(QUICK_SECONDS, stop_counting)
        try:
            yield
        finally:
            timer.cancel()
            stop_counting()

    def submit(self, scope: Scope, body: bytes) -> Future[list[Message]]:
        return self.executor.submit(self._answer, scope, BytesIO(body))

    def _answer(self, scope: Any, body: Any) -> list[Message]:
        start: Message = {"type": "http.response.start"}

        def start_response(status: str, headers: list[tuple[str, str]]) -> None:
            start["status"] = int(status[:3])
            start["headers"] = [(name.lower().encode(), text.encode("latin-1")) for name, text in headers]

        with closing(self.django(build_environ(scope, body), start_response)) as chunks:
            return [start, {"type": "http.response.body", "body": b"".join(chunks)}]
