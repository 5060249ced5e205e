"""Long polls, with all their logic in ordinary views.

A view always answers at once. If the row is not ready, its answer is `hold`, and `LongPolls`, in
front of Django, sleeps until the row changes and asks again.
"""

import asyncio
import math
import re
from contextlib import suppress
from datetime import datetime
from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django.utils import timezone
from rest_framework import serializers
from rest_framework.request import Request

from core.api.asgi import App, Message, Receive, Scope, Send, replaying
from core.wakeups import hub

MAX_WAIT_SECONDS = 60
HEADER = "secondkey-hold"
REPLAY = "secondkey-replay"
ROW_ID = re.compile(r"/api/.*/([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})/?", re.IGNORECASE)


class WaitQuery(serializers.Serializer):
    wait = serializers.FloatField(
        default=0,
        min_value=0,
        help_text=f"Seconds to wait for a change. More than {MAX_WAIT_SECONDS} counts as {MAX_WAIT_SECONDS}.",
    )
    after = serializers.IntegerField(
        required=False, min_value=0, help_text="Wait for any `revision` later than this one."
    )


_wait_query = WaitQuery()


def hold(request: Request, row: Any, *, moving: bool, due: datetime | None = None) -> HttpResponse | None:
    """None means answer now. `moving` says that a plain wait goes on; `due` is when time changes the row."""
    if not request.query_params:
        return None
    query = _wait_query.run_validation(request.query_params)
    wait, after = min(query["wait"], MAX_WAIT_SECONDS), query.get("after")
    can_hold = wait > 0 and request.META.get("asgi.scope", {}).get(HEADER)
    if not (can_hold and (moving if after is None else row.revision <= after)):
        return None
    nap = (due - timezone.now()).total_seconds() if due else wait
    return HttpResponse(headers={HEADER: f"{row._meta.label} {row.revision} {wait} {nap}"})


def is_replay(request: Request) -> bool:
    """We are asking again on a waiter's behalf, and the caller has sent nothing new."""
    return bool(request.META.get("asgi.scope", {}).get(REPLAY))


class LongPolls:
    def __init__(self, app: App) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        match = scope["method"] == "GET" and scope["query_string"] and ROW_ID.fullmatch(scope["path"])
        if not match:
            return await self.app(scope, receive, send)
        await receive()  # The request's body. Only a disconnect can follow it.
        gone = asyncio.ensure_future(receive())
        try:
            for message in await self._wait(scope, UUID(match[1]), gone):
                await send(message)
        finally:
            gone.cancel()
        return None

    async def _wait(self, scope: Scope, row_id: UUID, gone: asyncio.Future[Message]) -> list[Message]:
        clock = asyncio.get_running_loop().time
        started, until = clock(), math.inf
        # Watching starts before the first read, so a change between the two is not missed.
        with hub.watch(row_id) as waiter:
            gone.add_done_callback(lambda _: waiter.set())
            while not gone.done():
                waiter.clear()
                answer = await self._ask(
                    {**scope, HEADER: clock() < until and not hub.closing, REPLAY: bool(waiter.seen)}
                )
                held = dict(answer[0]["headers"]).get(HEADER.encode())
                if held is None:
                    return answer
                label, revision, wait, nap = held.decode().split()
                until = started + float(wait)
                waiter.seen = (label, int(revision))
                with suppress(TimeoutError):
                    await asyncio.wait_for(waiter.wait(), max(min(until - clock(), float(nap)), 0) + 0.005)
        return []

    async def _ask(self, scope: Scope) -> list[Message]:
        answer: list[Message] = []

        async def collect(message: Message) -> None:
            answer.append(message)

        await self.app(scope, replaying(b""), collect)
        return answer
