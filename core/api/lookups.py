"""Waiting for a lookup without a web thread, so that a slow source delays only the requests that need it.

A view that needs a lookup gives up at once. `Lookups`, in front of Django, makes it and replays the request.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, TypeVar, cast

from django.http import HttpRequest, HttpResponse
from rest_framework.request import Request

from core import lookups
from core.api.asgi import App, Message, Receive, Scope, Send, replaying

View = TypeVar("View", bound=Callable[..., Any])

STATE = "secondkey.lookups"
MOST_AT_ONCE = 1000

threads = ThreadPoolExecutor(MOST_AT_ONCE, "lookup")


@dataclass
class State:
    """What lasts from one try of a request to the next."""

    results: dict[str, Any] = field(default_factory=dict)
    needed: lookups.Needed | None = None
    done: list[Any] = field(default_factory=list)  # For a view that commits several things, one by one.


def state_of(request: HttpRequest | Request) -> State:
    return request.META.get("asgi.scope", {}).get(STATE) or State()


def replayable(view: View) -> View:
    """For a view, or a view's method, whose service is `lookups.retrying`."""

    @wraps(view)
    def run(*args: Any, **kwargs: Any) -> Any:
        state = args[-1].META.get("asgi.scope", {}).get(STATE)
        if state is None:
            return view(*args, **kwargs)
        try:
            with lookups.knowing(state.results):
                return view(*args, **kwargs)
        except lookups.Needed as needed:
            state.needed = needed.with_traceback(None)
            return HttpResponse()

    return cast(View, run)


class Lookups:
    def __init__(self, app: App) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] == "GET":
            return await self.app(scope, receive, send)
        body = (await receive()).get("body", b"")  # All of it. Only a disconnect can follow.
        scope[STATE] = state = State()

        async def send_if_final(message: Message) -> None:
            if state.needed is None:
                await send(message)

        while True:
            await self.app(scope, replaying(body, then=receive), send_if_final)
            if (needed := state.needed) is None:
                return None
            found = await asyncio.get_running_loop().run_in_executor(threads, needed.work)
            state.results[needed.key], state.needed = found, None
