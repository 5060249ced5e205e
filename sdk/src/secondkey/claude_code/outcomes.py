"""What a PostToolUse or PostToolUseFailure event says about whether the call happened."""

import re
from typing import Any

from secondkey import error_texts

SHELLS = ("Bash", "PowerShell")
ONLY_READ = ("Read", "Glob", "Grep", "LS", "NotebookRead")
EXIT_CODE = re.compile(r"Exit code (\d{1,9})")
TIMED_OUT, KILLED = 124, 128  # The exit code of timeout(1), and the lowest that stands for a signal.
NO_EFFECT = re.compile(r"\A\s*cd [^;&|\n`$]+&&|2>&1|2>\s*/dev/null")
SEVERAL_PARTS = re.compile(r"[;&|>\n`]|\$\(")


def outcome_of(event: dict[str, Any]) -> tuple[str, Any]:
    """Its status and its result."""
    tool, arguments = event.get("tool_name"), event.get("tool_input") or {}
    if event["hook_event_name"] == "PostToolUse":
        response = event.get("tool_response")
        is_unfinished = tool in SHELLS and isinstance(response, dict) and _is_unfinished(response, arguments)
        return "unknown" if is_unfinished else "succeeded", response
    error = str(event.get("error"))
    may_have_happened = tool not in ONLY_READ and (
        event.get("is_interrupt")
        or error_texts.hides_outcome(error)
        or (tool in SHELLS and _may_have_run_in_part(str(arguments.get("command")), error))
    )
    return "unknown" if may_have_happened else "failed", {"error": event.get("error")}


def _is_unfinished(response: dict[str, Any], arguments: dict[str, Any]) -> bool:
    # Claude Code may move a command to the background at its time limit. No event says how it ends.
    was_moved = response.get("backgroundTaskId") and not arguments.get("run_in_background")
    return bool(response.get("interrupted") or response.get("timedOutAfterMs") or was_moved)


def _may_have_run_in_part(command: str, error: str) -> bool:
    """We believe one program that says it failed. In `pay && notify`, the code may be from `notify`."""
    exited = EXIT_CODE.match(error)
    if not exited or int(exited[1]) == TIMED_OUT or int(exited[1]) >= KILLED:
        return True
    return bool(SEVERAL_PARTS.search(NO_EFFECT.sub("", command.strip())))
