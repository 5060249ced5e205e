"""What the hook does before a tool call, and after it."""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import simplejson

from secondkey.claude_code.outcomes import outcome_of
from secondkey.claude_code.server import Refused, Server

FIRST_CONTACT_SECONDS = 5  # With the server down, a quick no is kinder than a long wait for one.
FACTS_SECONDS = 30  # The server may take 25 to fetch a call's facts before it answers.
POLL_SECONDS = 25
MAX_RESULT_CHARS = 4000
KEEP_CLAIMS_SECONDS = 86_400


def state_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "secondkey")


class ToolUse:
    def __init__(self, event: dict[str, Any]) -> None:
        self.event, self.server, self.review_id = event, Server(), ""
        self.session = str(event.get("session_id") or "")[:200]
        use = f"{self.session} {event.get('tool_use_id') or os.urandom(16).hex()}"
        self.key = hashlib.sha256(use.encode(errors="replace")).hexdigest()
        self.claim_file = state_folder() / "claims" / self.key

    def permit(self, until: float) -> dict[str, Any]:
        """Our answer, which may be empty. Raises Refused unless this process holds the claim."""
        proposal, claim = self._call(), {"claim_id": os.urandom(24).hex()}
        if transcript := self._transcript():
            proposal["transcript"] = transcript
        first_contact = min(until, time.monotonic() + FIRST_CONTACT_SECONDS)
        review = self.server.call("", proposal | claim, until=first_contact, patience=FACTS_SECONDS)
        self.review_id = review["id"]
        while _is_open(review) and (left := min(until - time.monotonic(), POLL_SECONDS)) > 0:
            query = f"?wait={left:.3f}&after={review['revision']}"
            review = self.server.call(f"/{self.review_id}{query}", until=until, patience=left + 2)

        if review["state"] == "pending":
            raise Refused("Nobody decided in time, so the call did not run. You may ask again.")
        if review["state"] != "approved":
            raise Refused(review["feedback"]["message"])
        if (execution := review["execution"])["by"] == "server":
            raise Refused(
                f"Secondkey makes this call itself, so do not repeat it. "
                f"It is {execution['state']}: {execution['result']}"
            )
        if execution.get("claimed_by_you") is not True:
            review = self.server.call(f"/{self.review_id}/claim", claim, until=until, patience=FACTS_SECONDS)
        if review["state"] != "approved" or review["execution"].get("claimed_by_you") is not True:
            raise Refused("The approval could not be claimed.")

        self._save_claim(claim["claim_id"])
        return _answer(review)

    def withdraw(self) -> None:
        """Nobody should decide on a call that can no longer run."""
        if self.review_id:
            with suppress(Refused):
                self.server.call(
                    f"/{self.review_id}/cancel",
                    {"reason": "Claude Code stopped waiting."},
                    until=0,
                    patience=1,
                )

    def report(self, until: float) -> None:
        try:
            review_id, claim_id = self.claim_file.read_text().split()
        except FileNotFoundError:
            return  # The call was not ours to permit.
        status, result = outcome_of(self.event)
        if len(text := simplejson.dumps(result)) > MAX_RESULT_CHARS:
            result = {"truncated": True, "characters": len(text), "beginning": text[:MAX_RESULT_CHARS]}
        self.server.call(
            f"/{review_id}/outcome", {"claim_id": claim_id, "status": status, "result": result}, until=until
        )
        self.claim_file.unlink(missing_ok=True)
        for other in self.claim_file.parent.iterdir():
            with suppress(OSError):
                if other.stat().st_mtime < time.time() - KEEP_CLAIMS_SECONDS:
                    other.unlink()

    def observe(self, patience: float) -> None:
        self.server.observe(self._call(), patience)

    def _call(self) -> dict[str, Any]:
        tool, arguments = self.event.get("tool_name"), self.event.get("tool_input")
        if not (isinstance(tool, str) and isinstance(arguments, dict)):
            raise Refused("The hook's input has no tool_name and tool_input.")
        return {
            "tool": tool,
            "arguments": arguments,
            "context": {name: self.event[name] for name in ("cwd", "agent_type") if name in self.event}
            or None,
            "run_id": self.session,
            "on_behalf_of": os.environ.get("SECONDKEY_ON_BEHALF_OF"),
            "idempotency_key": f"claude-code:{self.key}",
        }

    def _transcript(self) -> list[Any]:
        count = os.environ.get("SECONDKEY_TRANSCRIPT", "").strip() or "0"
        if not (count.isascii() and count.isdecimal()):
            raise Refused(f"SECONDKEY_TRANSCRIPT must be a number of messages, not {count!r}.")
        if not int(count):
            return []
        from secondkey.claude_code import conversation  # Imported only if asked for, to start quickly.

        return conversation.last(int(count), self.event.get("transcript_path"))

    def _save_claim(self, claim_id: str) -> None:
        """Keep it for the process that reports. No hook claims with a stored id, so it cannot run twice."""
        with suppress(OSError):  # The outcome then becomes unknown, which is no reason to waste the approval.
            self.claim_file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.claim_file.write_text(f"{self.review_id} {claim_id}")


def _answer(review: dict[str, Any]) -> dict[str, Any]:
    """An "allow" skips Claude Code's own prompt, so only a person who saw this very call can give one."""
    is_by_person, message = review.get("decided_by_kind") == "person", review["feedback"]["message"]
    if not (is_by_person or review["was_edited"]):
        return {}
    answer = {"permissionDecision": "allow" if is_by_person else "ask", "permissionDecisionReason": message}
    if review["was_edited"]:
        # Of these, only additionalContext reaches the model.
        answer |= {"updatedInput": review["arguments"], "additionalContext": message}
    return answer


def _is_open(review: dict[str, Any]) -> bool:
    execution = review["execution"]
    is_with_server = execution["by"] == "server" and execution["state"] in ("unclaimed", "claimed")
    return review["state"] == "pending" or is_with_server
