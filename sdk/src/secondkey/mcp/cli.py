import argparse
import asyncio
import logging
import os
import signal
import sys
import threading
from contextlib import suppress
from functools import partial

from secondkey import protocol
from secondkey.async_client import AsyncClient
from secondkey.errors import SecondkeyError
from secondkey.mcp import upstreams
from secondkey.mcp.http import Http
from secondkey.mcp.proxy import Proxy
from secondkey.mcp.session import Session, Settings


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="secondkey-mcp",
        usage="%(prog)s [options] (-- COMMAND [ARGUMENT ...] | --url URL)",
        description="Stand in front of an MCP server, and gate its tool calls.",
        epilog="It reads SECONDKEY_URL and SECONDKEY_KEY, and SECONDKEY_WAIT as the default for --hold.",
    )
    parser.add_argument("command", nargs="*", help="An MCP server that speaks over stdio.")
    parser.add_argument("--url", help="An MCP server that speaks streamable HTTP.")
    parser.add_argument(
        "--header",
        action="append",
        default=[],
        metavar="'NAME: VALUE'",
        help="For --url. A VALUE of env:NAME is read from there.",
    )
    parser.add_argument(
        "--hold",
        type=float,
        metavar="SECONDS",
        help="How long a call waits for people. Keep it below the client's timeout.",
    )
    parser.add_argument(
        "--prefix", default="", help='Goes before each tool\'s name in reviews and policy, such as "files.".'
    )
    parser.add_argument(
        "--elicit", action="store_true", help="Send the server's form questions to reviewers."
    )
    parser.add_argument("--no-ask-human", action="store_true", help="Do not offer the tool ask_human.")
    parser.add_argument("--observe", action="store_true", help="Pass each call on at once, and report it.")
    parser.add_argument(
        "--on-behalf-of",
        default=os.environ.get("SECONDKEY_ON_BEHALF_OF", ""),
        metavar="PERSON",
        help="A username or email, by default SECONDKEY_ON_BEHALF_OF. They cannot vote on these calls.",
    )
    options = parser.parse_args()
    if bool(options.command) == bool(options.url):
        parser.error("give either a command after --, or --url")
    if options.url and not options.url.startswith(("http://", "https://")):
        parser.error("--url must start with http:// or https://")

    logging.basicConfig(format="secondkey-mcp: %(message)s")
    try:
        hold = protocol.Connection.of(None, None, options.hold, 0).wait
        upstream: upstreams.Upstream = (
            Http(options.url, dict(map(_header, options.header)))
            if options.url
            else upstreams.Command(options.command)
        )
        settings = Settings(
            hold,
            options.prefix,
            not options.no_ask_human,
            options.elicit,
            options.observe,
            options.on_behalf_of.strip(),
        )
        sys.exit(asyncio.run(_serve(upstream, settings)))
    except (SecondkeyError, OSError) as error:
        sys.exit(f"secondkey-mcp: {error}")


def _header(given: str) -> tuple[str, str]:
    name, _, value = (part.strip() for part in given.partition(":"))
    if value.startswith("env:"):
        value = os.environ.get(value[4:], "")
    if not (name and value):
        raise SecondkeyError(f'The header "{name}" has no value, or its variable is not set.')
    return name, value


async def _serve(upstream: upstreams.Upstream, settings: Settings) -> str | None:
    loop, client_left = asyncio.get_running_loop(), asyncio.Event()
    async with AsyncClient(wait=0, retry_for=5) as client:
        proxy = Proxy(Session(upstream, client, settings), _write)

        def leave() -> None:
            proxy.give_up()
            client_left.set()

        def read() -> None:
            # On a thread, since not every platform can await a pipe. A file of its own lets the process exit.
            with suppress(RuntimeError), os.fdopen(os.dup(0), "rb") as lines:
                for line in filter(bytes.strip, lines):
                    loop.call_soon_threadsafe(partial(proxy.from_client, line))
                loop.call_soon_threadsafe(leave)

        await upstream.start()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(leave))
        threading.Thread(target=read, daemon=True).start()
        listening, left = (
            asyncio.create_task(upstream.listen(proxy.from_upstream)),
            asyncio.create_task(client_left.wait()),
        )
        await asyncio.wait([listening, left], return_when=asyncio.FIRST_COMPLETED)

        has_crashed = not client_left.is_set()
        proxy.give_up()
        await upstream.close()
        await proxy.close()
        listening.cancel()
    return "secondkey-mcp: The MCP server behind it has stopped." if has_crashed else None


def _write(line: bytes) -> None:
    with suppress(OSError):  # The client has gone, which the reader is about to notice.
        sys.stdout.buffer.write(line if line.endswith(b"\n") else line + b"\n")
        sys.stdout.buffer.flush()
