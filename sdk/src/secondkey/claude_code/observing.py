"""The hook with --observe. It reports the call, gives no decision, and always succeeds."""

import os
import sys
import threading
from contextlib import suppress
from typing import NoReturn

from secondkey.claude_code import events, server

PATIENCE_SECONDS = 2


def run() -> NoReturn:
    """The work is done on a thread, so that nothing it waits for can hold up the call."""
    trouble = ["Secondkey did not answer in time."]

    def work() -> None:
        try:
            events.ToolUse(server.loads(sys.stdin.buffer.read())).observe(PATIENCE_SECONDS)
            trouble.clear()
        except Exception as error:
            trouble[0] = str(error)

    with suppress(BaseException):
        (thread := threading.Thread(target=work, daemon=True)).start()
        thread.join(PATIENCE_SECONDS)
        for why in list(trouble):
            print(f"secondkey-hook: This call was not reported. {why}", file=sys.stderr, flush=True)
            print(f"Observed calls that were dropped: {_count_drop()}.", file=sys.stderr, flush=True)
    os._exit(0)


def _count_drop() -> int:
    """The file grows by a byte for each, which is safe with several hooks at once."""
    events.state_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    with (events.state_folder() / "dropped").open("ab", buffering=0) as file:
        file.write(b"\n")
        return file.tell()
