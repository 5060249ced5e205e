"""Long polls, with all their logic in ordinary views.

A view always answers at once. If its row is not ready, the answer says so in a header. `LongPolls`, in
front of Django, then sleeps until the row changes, and replays the request.
"""

import asyncio
import re
import threading
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar
from uuid import UUID

from django.conf import settings
from django.db import DatabaseError, InterfaceError
from django.http import HttpResponse, QueryDict
from django.utils import timezone
from rest_framework import serializers
from rest_framework.request import Request

from core import jobs
from core.api.asgi import App, Message, Receive, Scope, Send, replaying
from core.errors import Problem
from core.wakeups import ThreadWaiter, hub

T = TypeVar("T")

MAX_WAIT_SECONDS = 60
BRIEF_SECONDS = 0.08
COMMIT_SECONDS = 0.02
HEADER = "secondkey-wait"
CAN_WAIT, REPLAY, SINCE = "secondkey.can_wait", "secondkey.replay", "secondkey.since"
ASKS_TO_WAIT = re.compile(rb"(^|&)wait=")


class Wait(serializers.Serializer):
    wait = serializers.FloatField(
        default=0,
        min_value=0,
        help_text=f"Seconds to wait for a change. More than {MAX_WAIT_SECONDS} counts as {MAX_WAIT_SECONDS}.",
    )


class WaitQuery(Wait):
    after = serializers.IntegerField(
        required=False, min_value=0, help_text="Wait for any `revision` later than this one."
    )


class Replay(NamedTuple):
    """We are asking again on a waiter's behalf. A view that writes must now only read."""

    row_id: UUID
    first_status: int
    row: Any = None  # As it was committed, if the wake-up brought it.
    commit: ThreadWaiter | None = None  # If it was woken early, before the change was committed.


_QUERIES = {Wait: Wait(), WaitQuery: WaitQuery()}
# Two threads always stay free for other requests.
_spare_threads = threading.Semaphore(max(settings.SECONDKEY_WEB_THREADS - 2, 0))


def defer_response(
    request: Request, row: Any, *, is_unfinished: bool, due: datetime | None = None
) -> HttpResponse | None:
    """For a read. None means answer now. `due` is when time alone will change the row."""
    query = _parsed(WaitQuery, request.META.get("QUERY_STRING", ""))
    is_unchanged = row.revision <= query["after"] if "after" in query else is_unfinished
    header = is_unchanged and wait_header(request, row, query["wait"], due)
    return HttpResponse(headers=header) if header else None


def seconds_to_wait(request: Request) -> float:
    """For a write. Call it first, so that a bad value is refused before anything is written."""
    return _parsed(Wait, request.META.get("QUERY_STRING", ""))["wait"]


def read_if_quick(request: Request, row: Any, seconds: float, read: Callable[[], T]) -> T | None:
    """After a write, wait a moment in this thread, and return `read()` if the row has changed by then.

    Most steps end that soon, and this saves the request a second pass through Django.
    """
    since = _scope(request).get(SINCE)
    if since is None or seconds <= 0:
        return None
    jobs.release_connection()
    with hub.watch_for_thread(row.pk, since=since) as changed:
        has_changed = _wait_in_thread(changed, min(seconds, BRIEF_SECONDS))
    # The write has happened, so its caller must not be told of an error.
    with suppress(DatabaseError, InterfaceError, Problem):
        return read() if has_changed else None
    return None


def just_saved(request: Request) -> Any:
    """For a read, before it reads its row: that row, if a wake-up brought it.

    A replay that was woken early waits here for the commit. If that is late, it reads the old row as usual.
    """
    replay = replay_of(request)
    if replay is None or replay.commit is None:
        return replay and replay.row
    _wait_in_thread(replay.commit, COMMIT_SECONDS)
    return replay.commit.row


def wait_header(request: Request, row: Any, seconds: float, due: datetime | None = None) -> dict[str, str]:
    """Empty if the request cannot wait. A write adds it to its answer, which is sent if a replay fails."""
    if not (seconds > 0 and _scope(request).get(CAN_WAIT)):
        return {}
    wait = min(seconds, MAX_WAIT_SECONDS)
    nap = (due - timezone.now()).total_seconds() if due else wait
    return {HEADER: f"{row._meta.label} {row.pk} {row.revision} {wait} {nap}"}


def replay_of(request: Request) -> Replay | None:
    return _scope(request).get(REPLAY)


def _wait_in_thread(changed: ThreadWaiter, seconds: float) -> bool:
    if not _spare_threads.acquire(blocking=False):
        return False
    try:
        return changed.wait(seconds)
    finally:
        _spare_threads.release()


@lru_cache(maxsize=64)
def _parsed(kind: type[Wait], query: str) -> Mapping[str, Any]:
    """Clients send the same few queries again and again, and checking one costs as much as a statement."""
    return _QUERIES[kind].run_validation(QueryDict(query))


def _scope(request: Request) -> Scope:
    return request.META.get("asgi.scope", {})


class LongPolls:
    def __init__(self, app: App) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not (scope["path"].startswith("/api/v1/") and ASKS_TO_WAIT.search(scope["query_string"])):
            return await self.app(scope, receive, send)
        body = (await receive()).get("body", b"")  # All of it. Only a disconnect can follow.
        gone = asyncio.ensure_future(receive())
        try:
            for message in await self._answer(scope, body, gone):
                await send(message)
        finally:
            gone.cancel()
        return None

    async def _answer(self, scope: Scope, body: bytes, gone: asyncio.Future[Message]) -> list[Message]:
        clock = asyncio.get_running_loop().time
        started, since = clock(), hub.now()
        first = answer = await self._ask({**scope, CAN_WAIT: not hub.closing, SINCE: since}, gone, body)
        while header := _take_header(answer):
            label, pk, revision, wait, nap = header.split()
            row_id, until = UUID(pk), started + float(wait)
            with hub.watch(row_id, (label, int(revision)), since=since) as changed:
                gone.add_done_callback(wake := lambda _: changed.set())
                with suppress(TimeoutError):
                    async with asyncio.timeout(max(min(until - clock(), float(nap)), 0) + 0.005):
                        await changed.wait()
                gone.remove_done_callback(wake)
            if gone.done():
                return []
            with hub.watch_for_thread(row_id, since=since) if changed.is_early else nullcontext() as commit:
                since, replay = hub.now(), Replay(row_id, first[0]["status"], changed.row, commit)
                answer = await self._ask(
                    {**scope, CAN_WAIT: clock() < until and not hub.closing, REPLAY: replay}, gone
                )
        # The write has happened, so its caller must not be told of an error.
        return first if scope["method"] == "POST" and answer[0]["status"] >= 400 else answer

    async def _ask(self, scope: Scope, gone: asyncio.Future[Message], body: bytes = b"") -> list[Message]:
        answer: list[Message] = []

        async def collect(message: Message) -> None:
            answer.append(message)

        await self.app(scope, replaying(body, then=lambda: asyncio.shield(gone)), collect)
        return answer


def _take_header(answer: list[Message]) -> str:
    headers = answer[0]["headers"]
    answer[0]["headers"] = [pair for pair in headers if pair[0] != HEADER.encode()]
    return dict(headers).get(HEADER.encode(), b"").decode()
