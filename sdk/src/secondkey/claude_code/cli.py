"""A hook that crashes, hangs or says nothing lets the call go on. So every fault ends in a denial."""

import json
import os
import signal
import sys
import threading
import time
from pathlib import Path
from typing import Any

DEFAULT_WAIT_SECONDS = 540  # Claude Code gives a hook 600, unless its entry says otherwise.
GRACE_SECONDS = 3
REPORT_SECONDS = 20
AFTER = ("PostToolUse", "PostToolUseFailure")
USAGE = """\
Usage: secondkey-hook            Handle the hook event on standard input
       secondkey-hook --observe  Only report the call, and give no decision
       secondkey-hook settings   Print the entries for .claude/settings.json; it takes --observe too
       secondkey-hook policy     Print a starter configuration for "secondkey apply"

It reads SECONDKEY_URL, SECONDKEY_KEY, SECONDKEY_WAIT, SECONDKEY_ON_BEHALF_OF and SECONDKEY_TRANSCRIPT."""


def main() -> None:
    match sys.argv[1:]:
        case []:
            _Hook().run()
        case ["settings"]:
            print(json.dumps(_settings(), indent=2))
        case ["--observe"]:
            from secondkey.claude_code import observing

            observing.run()
        case ["settings", "--observe"]:
            print(json.dumps(_observing_settings(), indent=2))
        case ["policy"]:
            print(Path(__file__).with_name("policy.yaml").read_text(), end="")
        case ["-h" | "--help"]:
            print(USAGE)
        case _:
            print(USAGE, file=sys.stderr)
            sys.exit(2)  # Which blocks the call.


class _Hook:
    """The work is done on a thread, so that nothing it waits for can keep the answer from coming in time."""

    def __init__(self) -> None:
        self.is_after = False
        self.use: Any = None
        self.output: str | None = None  # Set once the work has succeeded. It may be empty.
        self.reason = "The hook ran out of time, so the call did not run."
        self.done = threading.Event()

    def run(self) -> None:
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            signal.signal(getattr(signal, name, signal.SIGTERM), signal.default_int_handler)
        output = None
        try:
            until = time.monotonic() + _wait()
            threading.Thread(target=self._work, args=(until,), daemon=True).start()
            self.done.wait(until - time.monotonic() + GRACE_SECONDS)
            output = self.output
        except BaseException as error:
            self.reason = f"The hook was stopped, so the call did not run. {error}"

        try:
            if output is not None:
                print(output, end="", flush=True)
            elif self.is_after:
                print(f"secondkey-hook: The outcome is not on record. {self.reason}", file=sys.stderr)
            else:
                denial = {"permissionDecision": "deny", "permissionDecisionReason": self.reason}
                print(json.dumps(_for_claude_code(denial)), flush=True)
                if self.use:
                    (leaving := threading.Thread(target=self.use.withdraw, daemon=True)).start()
                    leaving.join(1.5)
            sys.stderr.flush()
        except BaseException:
            os._exit(2)
        os._exit(0)  # The thread may still be blocked on standard input.

    def _work(self, until: float) -> None:
        try:
            import simplejson

            from secondkey.claude_code import events, server

            event = server.loads(sys.stdin.buffer.read())
            self.is_after = event.get("hook_event_name") in AFTER
            self.use = events.ToolUse(event)
            if self.is_after:
                self.use.report(min(until, time.monotonic() + REPORT_SECONDS))
                self.output = ""
            else:
                answer = self.use.permit(until)
                self.output = simplejson.dumps(_for_claude_code(answer)) + "\n" if answer else ""
        except BaseException as error:
            is_worded = type(error).__name__ == "Refused"
            self.reason = (
                str(error) if is_worded else f"The hook failed, so the call did not run: {error!r:.300}"
            )
        finally:
            self.done.set()


def _for_claude_code(answer: dict[str, Any]) -> dict[str, Any]:
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **answer}}


def _wait() -> float:
    given = os.environ.get("SECONDKEY_WAIT", "").strip() or str(DEFAULT_WAIT_SECONDS)
    if not (given.isascii() and given.replace(".", "", 1).isdecimal()):
        raise ValueError(f"SECONDKEY_WAIT must be a number of seconds, not {given!r}.")
    return float(given)


def _program() -> str:
    import shlex

    return shlex.quote(str(Path(sys.argv[0]).absolute()))


def _observing_settings() -> dict[str, Any]:
    hook = {"type": "command", "command": f"{_program()} --observe", "async": True}
    return {"hooks": {"PreToolUse": [{"matcher": "*", "hooks": [hook]}]}}


def _settings() -> dict[str, Any]:
    try:
        wait = _wait()
    except ValueError as error:
        sys.exit(f"secondkey-hook: {error}")
    # The wait is fixed beside its timeout. "|| exit 2" blocks the call if the command cannot even start.
    program = _program()
    before = {
        "command": f"SECONDKEY_WAIT={wait:g} {program} || exit 2",
        "timeout": int(wait) + 60,
        "onFailure": "block",
    }
    after = {"command": program, "timeout": REPORT_SECONDS + 10}
    entries = {"PreToolUse": before, **dict.fromkeys(AFTER, after)}
    return {
        "hooks": {
            name: [{"matcher": "*", "hooks": [{"type": "command", **entry}]}]
            for name, entry in entries.items()
        }
    }
