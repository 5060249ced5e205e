"""One review in memory. The tests in tests/sdk/test_fake.py hold it to the server's behaviour."""

from typing import Any
from uuid import uuid4

from secondkey import edits, feedback

OPTIONAL = [
    "instructions",
    "reasoning",
    "context",
    "transcript",
    "on_behalf_of",
    "run_id",
    "node_id",
    "checkpoint",
    "idempotency_key",
]
DECIDERS = {
    "person": "reviewer",
    "memory": "reviewer",
    "rule": "rule",
    "system": "secondkey",
    "agent": "agent",
}


class Problem(Exception):
    def __init__(self, status: int, code: str, detail: str) -> None:
        self.status, self.code, self.detail = status, code, detail


class Record:
    def __init__(self, given: dict[str, Any], files: list[dict[str, Any]]) -> None:
        self.files = files
        self.id, self.given, self.revision = str(uuid4()), given, 1
        self.kind, self.tool, self.run_id = (
            given.get("kind", "action"),
            given.get("tool", "question"),
            given.get("run_id"),
        )
        self.requester = given.get("on_behalf_of") or ""
        self.arguments = self.original = given.get("arguments", {})
        self.state, self.by, self.reason, self.allow_retry, self.answer = "pending", "", "", False, None
        self.execution, self.claim_id, self.result = "unclaimed", "", None
        self.void_reason: str | None = None
        self.thread: list[dict[str, str]] = []

    def is_same_call(self, other: "Record") -> bool:
        same_question = self.kind == "action" or self.given["instructions"] == other.given.get("instructions")
        return (
            (self.kind, self.tool) == (other.kind, other.tool)
            and same_question
            and [each["sha256"] for each in self.files] == [each["sha256"] for each in other.files]
            and edits.same(self.original, other.original)
        )

    def settle(
        self,
        state: str,
        *,
        by: str = "person",
        reason: str = "",
        allow_retry: bool = False,
        answer: Any = None,
    ) -> None:
        assert not (self.kind == "question" and state == "approved" and answer is None), (
            "Use answer() for a question."
        )
        self.state, self.by, self.reason, self.allow_retry, self.answer = (
            state,
            by,
            reason,
            allow_retry,
            answer,
        )
        self.execution = "unclaimed" if state == "approved" else "void"
        self.revision += 1

    def edit(self, changes: dict[str, Any]) -> None:
        assert self.given.get("editable") is not False, f"The call to {self.tool} cannot be edited."
        self.arguments = self.original | changes
        self.settle("approved")

    def void(self, reason: str) -> None:
        if self.state == "pending":
            self.settle("approved")
        self.execution, self.void_reason, self.revision = "void", reason, self.revision + 1

    def claim(self, claim_id: str) -> None:
        if self.kind == "question":
            raise Problem(409, "not_an_action", "A question has an answer, and nothing to claim.")
        if self.state != "approved":
            raise Problem(409, "not_approved", f"This review is {self.state}, not approved.")
        if self.execution == "void":
            raise Problem(409, "approval_void", "This approval is void. Propose the call again.")
        if self.execution == "unclaimed":
            self.execution, self.claim_id, self.revision = "claimed", claim_id, self.revision + 1
        elif (self.execution, self.claim_id) != ("claimed", claim_id):
            raise Problem(409, "already_claimed", "This approval has been claimed already.")

    def outcome(self, claim_id: str, status: str, result: Any = None) -> None:
        if claim_id != self.claim_id:
            raise Problem(409, "not_your_claim", "That claim_id does not hold this review's claim.")
        if self.execution not in (status, "claimed", "unknown"):
            raise Problem(409, "already_reported", f"The outcome is on record as {self.execution}.")
        if self.execution != status:
            self.execution, self.result, self.revision = status, result, self.revision + 1

    def cancel(self, reason: str = "") -> None:
        if self.state in ("rejected", "expired"):
            raise Problem(409, f"already_{self.state}", f"This review was already {self.state}.")
        if self.state != "cancelled" and self.execution != "unclaimed":
            raise Problem(409, "already_claimed", "It is too late: the action has been claimed.")
        if self.state != "cancelled":
            self.settle("cancelled", by="agent", reason=reason)

    def messages(self, text: str) -> None:
        if self.state != "pending":
            raise Problem(409, f"already_{self.state}", f"This review was already {self.state}.")
        self.thread.append({"author": "agent", "author_kind": "agent", "text": text})
        self.revision += 1

    def document(self, claim_id: str | None = None) -> dict[str, Any]:
        changes = list(edits.differences(self.original, self.arguments))
        facts = feedback.Facts(
            self.kind,
            self.tool,
            self.state,
            self.execution,
            self.by,
            self.reason,
            self.allow_retry,
            self.answer,
            changes,
            self.void_reason,
        )
        mine = (
            {"claimed_by_you": (self.execution, self.claim_id) == ("claimed", claim_id)} if claim_id else {}
        )
        return {name: self.given.get(name) for name in OPTIONAL} | {
            "id": self.id,
            "kind": self.kind,
            "state": self.state,
            "revision": self.revision,
            "url": f"http://secondkey.test/reviews/{self.id}/",
            "tool": self.tool,
            "summary": self.tool,
            "arguments": self.arguments,
            "original_arguments": self.original,
            "was_edited": bool(changes),
            "editable": self.kind == "action" and self.given.get("editable") is not False,
            "attachments": self.files,
            "payload_hash": self.id,
            "reason": self.reason or None,
            "answer": self.answer,
            "decided_by": DECIDERS.get(self.by),
            "decided_by_kind": self.by or None,
            "messages": self.thread,
            "feedback": vars(feedback.worded(facts)),
            "execution": {
                "state": self.execution,
                "by": "agent",
                "settled_by": None,
                "void_reason": self.void_reason,
                "result": self.result,
                **mine,
            },
        }
