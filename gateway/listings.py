"""Asking a server for its tools. Requests share a listing, so a hundred approvals do not make a hundred."""

import asyncio
import time
from functools import partial
from typing import NamedTuple

from gateway import pins, upstream
from gateway.exchange import Exchange, in_thread

RELIST_SECONDS = 60


class Listing(NamedTuple):
    began: float
    task: asyncio.Future[None]


_latest: dict[str, Listing] = {}  # None of these has failed.


async def refresh_pins(exchange: Exchange, *, always: bool = False) -> None:
    """Compare the pins with a listing from the last minute, or with `always` one that begins after now."""
    server = exchange.connection.server
    key = f"{server} {server.destination.digest}"
    since = time.monotonic() - (0 if always or server.pinned is None else RELIST_SECONDS)
    if (listing := _latest.get(key)) and listing.began < since:
        await asyncio.wait([listing.task])
    if not (listing := _latest.get(key)) or listing.began < since:
        listing = _latest[key] = Listing(time.monotonic(), asyncio.ensure_future(_list(exchange, key)))
    elif listing.task.done() and not always:
        return
    await asyncio.shield(listing.task)
    await in_thread(exchange.connect)


async def _list(exchange: Exchange, key: str) -> None:
    try:
        listed = await upstream.list_tools(exchange.upstream)
        await in_thread(partial(pins.note, exchange.connection.server, listed, is_whole=True))
    except BaseException:
        del _latest[key]
        raise
