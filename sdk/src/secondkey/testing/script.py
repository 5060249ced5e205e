import threading
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any, Self

import httpx

from secondkey import feedback, protocol, values
from secondkey.attachment import Attachment, id_of_attachment
from secondkey.review import Review, VoidReason
from secondkey.testing.files import Files
from secondkey.testing.records import Problem, Record

Move = Callable[[Record], None]
FILTERS = ["state", "tool", "run_id", "idempotency_key"]


class Unscripted(AssertionError):
    """The code under test asked for something that the script has no decision for."""


class FakeSecondkey:
    """Inside `with`, every Gate, client and adapter of this process talks to it, and needs no URL or key.

    Each scripted decision is used once: on a review that is held, or else on the next one. `tool` is a glob.
    """

    def __init__(self) -> None:
        self._records: dict[str, Record] = {}
        self._files = Files()
        self.observations: list[dict[str, Any]] = []  # What was reported, oldest first.
        self._script: list[tuple[str, Move]] = []
        self._rules: list[tuple[str, Move]] = []
        self._lock = threading.RLock()

    def __enter__(self) -> Self:
        self._outer, protocol.stand_in = protocol.stand_in, self._handle
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        protocol.stand_in = self._outer
        if self._script and kind is None:
            unused = ", ".join(tool for tool, _ in self._script)
            raise Unscripted(f"A decision was scripted for {unused}, but nothing asked for it.")

    @property
    def reviews(self) -> list[Review]:
        """All that was proposed, oldest first, as it stands now."""
        return [Review.from_json(record.document()) for record in self._records.values()]

    def content_of(self, attachment: Attachment | str) -> bytes:
        """The bytes of an upload, such as one of a review's `attachments`."""
        return self._files.contents[id_of_attachment(attachment)]

    def approve(self, tool: str = "*", *, reason: str = "") -> None:
        self._decide(tool, lambda record: record.settle("approved", reason=reason))

    def edit(self, tool: str = "*", /, **changes: Any) -> None:
        """Approve, with these arguments changed."""
        self._decide(tool, lambda record: record.edit(values.to_json(changes, "changes")))

    def reject(self, tool: str = "*", *, reason: str = "", allow_retry: bool = False) -> None:
        self._decide(tool, lambda record: record.settle("rejected", reason=reason, allow_retry=allow_retry))

    def answer(self, answer: Any) -> None:
        self._decide("question", lambda record: record.settle("approved", answer=answer))

    def expire(self, tool: str = "*") -> None:
        self._decide(tool, lambda record: record.settle("expired", by="system"))

    def void(self, tool: str = "*", *, reason: VoidReason = "not_claimed") -> None:
        """Void an approval that is not yet claimed. If there is none, approve a review and void that."""
        if reason not in feedback.VOID_BECAUSE:
            raise ValueError(f"reason must be one of {', '.join(feedback.VOID_BECAUSE)}, not {reason!r}.")
        with self._lock:
            for record in self._records.values():
                is_usable = (record.state, record.execution) == ("approved", "unclaimed")
                if is_usable and record.kind == "action" and fnmatchcase(record.tool, tool):
                    record.void(reason)
                    return
            self._decide(tool, lambda record: record.void(reason))

    def hold(self, tool: str = "*") -> None:
        """Leave the next one pending, for a later call here to decide."""
        with self._lock:
            self._script.append((tool, lambda record: None))

    def allow(self, tool: str = "*") -> None:
        """As an allow rule does: every time, and with no person."""
        self._rules.append((tool, lambda record: record.settle("approved", by="rule")))

    def deny(self, tool: str = "*") -> None:
        self._rules.append((tool, _deny))

    def _decide(self, tool: str, move: Move) -> None:
        with self._lock:
            for record in self._records.values():
                if record.state == "pending" and fnmatchcase(record.tool, tool):
                    move(record)
                    return
            self._script.append((tool, move))

    def _handle(self, request: protocol.Request[Any]) -> httpx.Response:
        with self._lock:
            try:
                if request.path.startswith("/attachments"):
                    return self._files.handle(request)
                body = values.loads(values.dumps(request.body or {}))
                status, document = self._route(request, body)
            except Problem as problem:
                status, document = problem.status, {"code": problem.code, "detail": problem.detail}
            return httpx.Response(status, text=values.dumps(document))

    def _route(self, request: protocol.Request[Any], body: dict[str, Any]) -> tuple[int, Any]:
        match request.method, request.path.split("/")[1:]:
            case "POST", ["reviews"]:
                return self._propose(body)
            case "POST", ["observations"]:
                self.observations += body["calls"]
                return 201, {"recorded": len(body["calls"]), "repeated": 0, "refused": [], "server_tools": []}
            case "GET", ["reviews"]:
                documents = [record.document() for record in reversed(self._records.values())]
                return 200, {
                    "results": [each for each in documents if _passes(each, request.query)],
                    "next": None,
                }
            case _, ["reviews", id, *_] if id not in self._records:
                raise Problem(404, "not_found", "There is no such review, or you may not see it.")
            case "GET", ["reviews", id]:
                return 200, self._records[id].document()
            case "POST", ["reviews", id, "claim" | "outcome" | "cancel" | "messages" as action]:
                getattr(self._records[id], action)(**body)
                return 200, self._records[id].document(body.get("claim_id"))
        raise Unscripted(f"FakeSecondkey covers an agent's reviews, and not {request.method} {request.path}.")

    def _propose(self, body: dict[str, Any]) -> tuple[int, Any]:
        record = Record(body, self._files.described(body.get("attachments", [])))
        for earlier in self._records.values():
            if earlier.given["idempotency_key"] == body["idempotency_key"]:
                same_requester = earlier.requester == record.requester
                if not (earlier.is_same_call(record) and same_requester):
                    raise Problem(
                        409, "idempotency_key_reused", "This idempotency key was used for a different call."
                    )
                return 200, earlier.document()

        rule = next((move for tool, move in self._rules if fnmatchcase(record.tool, tool)), None)
        refusals = [
            each for each in self._records.values() if (each.state, each.by) == ("rejected", "person")
        ]
        refusal = next((each for each in reversed(refusals) if each.is_same_call(record)), None)
        in_run = record.run_id and any(
            (each.run_id, each.tool) == (record.run_id, record.tool) for each in refusals
        )
        if record.kind == "action" and rule is _deny:
            _deny(record)
        elif record.kind == "action" and refusal and not refusal.allow_retry:
            record.settle("rejected", by="memory", reason=refusal.reason)
        elif record.kind == "action" and rule and not (refusal or in_run):
            rule(record)
        answered = record.document()  # As from the server, a person's decision comes only after the reply.
        if record.state == "pending":
            self._next_move(record)(record)
        self._records[record.id] = record
        return 201, answered

    def _next_move(self, record: Record) -> Move:
        for index, (tool, _) in enumerate(self._script):
            if fnmatchcase(record.tool, tool):
                return self._script.pop(index)[1]
        raise Unscripted(
            f'Nothing is scripted for {record.tool}. Say what happens first, as in approve("{record.tool}").'
        )


def _deny(record: Record) -> None:
    record.settle("rejected", by="rule")


def _passes(document: dict[str, Any], query: dict[str, Any]) -> bool:
    fields = {name: document[name] for name in FILTERS} | {"execution": document["execution"]["state"]}
    return all(fields.get(name, wanted) == wanted for name, wanted in query.items())
