"""The server behind the proxy, and how to reach one over stdio."""

import asyncio
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from secondkey.mcp import messages
from secondkey.mcp.messages import Message

MAX_LINE_BYTES = 2**30
EXIT_SECONDS = 1.5


class Upstream(Protocol):
    name: str  # For reviewers, so with no credential in it.
    identity: Any  # All that could make it another server. An approval for one must not run on another.

    async def start(self) -> None: ...

    async def listen(self, receive: Callable[[bytes], None]) -> None:
        """Until the server has gone."""

    def send(self, message: Message, schema: Any = None) -> None:
        """`schema` is that of the tool which the message calls."""

    async def close(self) -> None: ...


class Command:
    def __init__(self, words: list[str]) -> None:
        self.address = words
        # With our key, the server behind us could claim approvals and report outcomes.
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith("SECONDKEY_")
        }
        self.identity = [words, Path.cwd(), self.environment]
        self.name = " ".join(
            Path(word).name
            for word in words[:3]
            if not word.startswith("-") and "=" not in word and "://" not in word
        )

    async def start(self) -> None:
        program, pipe = shutil.which(self.address[0]) or self.address[0], asyncio.subprocess.PIPE
        self.process = await asyncio.create_subprocess_exec(
            program, *self.address[1:], stdin=pipe, stdout=pipe, env=self.environment, limit=MAX_LINE_BYTES
        )

    async def listen(self, receive: Callable[[bytes], None]) -> None:
        assert self.process.stdout
        async for line in self.process.stdout:
            receive(line)

    def send(self, message: Message, schema: Any = None) -> None:
        assert self.process.stdin
        self.process.stdin.write(messages.encode(message))

    async def close(self) -> None:
        assert self.process.stdin
        for stop in (self.process.stdin.close, self.process.terminate, self.process.kill):
            with suppress(ProcessLookupError, TimeoutError):
                stop()
                await asyncio.wait_for(self.process.wait(), EXIT_SECONDS)
                return
