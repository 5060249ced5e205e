"""Reading an MCP server's HTTP reply, which is one message or a stream of server-sent events."""

import math
from collections.abc import AsyncIterator

import httpx

from secondkey.mcp import messages
from secondkey.mcp.messages import Message
from secondkey.protocol import logger

SHORTEST_PAUSE_SECONDS = 0.05


class TooLarge(httpx.HTTPError):
    pass


class Stream:
    """It may span several responses. `pause` is the wait between two, which the server can set."""

    def __init__(self, *, pause: float, limit: float = math.inf) -> None:
        self.pause, self.limit, self.last_id = pause, limit, b""

    @property
    def position(self) -> dict[str, str]:
        """The header that asks for the rest. Empty if the server has named no event."""
        return {"Last-Event-ID": self.last_id.decode()} if self.last_id and self.last_id.isascii() else {}

    @staticmethod
    def is_carried_by(response: httpx.Response) -> bool:
        return bool(response.headers.get("Content-Type", "").startswith("text/event-stream"))

    async def replies(self, response: httpx.Response) -> AsyncIterator[Message]:
        async for text in self._events(response) if self.is_carried_by(response) else self._whole(response):
            try:
                reply = messages.read_reply(text) if text.strip() else None
            except ValueError:
                logger.warning("The MCP server sent something that is not JSON.")
                continue
            if isinstance(reply, dict) and "jsonrpc" in reply:
                yield reply

    async def _events(self, response: httpx.Response) -> AsyncIterator[bytes]:
        data, id = bytearray(), self.last_id
        async for line in self._lines(response):
            field, _, value = line.partition(b":")
            if field == b"data":
                data += value + b"\n"
                self._check_size(data)
            elif field == b"id":
                id = value.strip()
            elif field == b"retry" and value.strip().isdigit():
                self.pause = max(float(value) / 1000, SHORTEST_PAUSE_SECONDS)
            elif not line:
                self.last_id = id  # Only now, or an event that was cut in half would never be sent again.
                yield bytes(data)
                data.clear()

    async def _whole(self, response: httpx.Response) -> AsyncIterator[bytes]:
        body = bytearray()
        async for chunk in response.aiter_bytes():
            body += chunk
            self._check_size(body)
        yield bytes(body)

    async def _lines(self, response: httpx.Response) -> AsyncIterator[bytes]:
        # By bytes, because aiter_lines() also splits at U+2028, which JSON text may hold.
        unread = bytearray()
        async for chunk in response.aiter_bytes():
            unread += chunk
            if b"\n" in chunk:
                *lines, unread = unread.split(b"\n")
                for line in lines:
                    yield bytes(line).removesuffix(b"\r")
            self._check_size(unread)

    def _check_size(self, text: bytearray) -> None:
        if len(text) > self.limit:
            raise TooLarge(f"The MCP server sent a message of over {self.limit:,} bytes.")
