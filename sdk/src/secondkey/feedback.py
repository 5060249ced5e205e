"""What an agent's planner needs to hear. The server and `secondkey.testing` both word it with this."""

from typing import Any, NamedTuple

import simplejson

from secondkey.review import Feedback

MAX_CHANGES_IN_MESSAGE = 20
MAX_VALUE_CHARS = 200
VOID_BECAUSE = {
    "not_claimed": "was not used in time",
    "policy_changed": "no longer holds because the policy has changed",
    "tool_changed": "no longer holds because the tool has changed",
    "facts_changed": "no longer holds because the facts that it was based on have changed",
}


class Facts(NamedTuple):
    kind: str
    tool: str
    state: str
    execution: str
    decided_by_kind: str
    reason: str
    allow_retry: bool
    answer: Any
    changes: list[dict[str, Any]]
    void_reason: str | None = None


def worded(facts: Facts) -> Feedback:
    why = f" Reason: {facts.reason}" if facts.reason else ""
    if facts.kind == "question":
        return Feedback(*_on_question(facts, why), facts.changes)
    if facts.kind == "submission":
        return Feedback(facts.state, f"The submission is {facts.state}.{why}", False, [])
    return Feedback(*_on_call(facts, why), facts.changes)


def _on_call(facts: Facts, why: str) -> tuple[str, str, bool]:
    call = f"the call to {facts.tool}"
    match facts.state, facts.decided_by_kind:
        case "pending", _:
            return "pending", f"A person has yet to decide on {call}. It has not run.", False
        case "rejected", "rule":
            return "denied", f"Policy does not allow {call}, so it did not run. Do not repeat it.{why}", False
        case "rejected", "memory":
            said = "A person rejected this same call before, so it did not run. Do not repeat it."
            return "rejected", said + why, False
        case "rejected", _:
            advice = "You may propose it again." if facts.allow_retry else "Do not repeat it unchanged."
            return (
                "rejected",
                f"A person rejected {call}, so it did not run. {advice}{why}",
                facts.allow_retry,
            )
        case "expired", _:
            return "expired", f"Nobody decided on {call} in time, so it did not run. You may ask again.", True
        case "cancelled", _:
            return "cancelled", f"The review of {call} was cancelled, so it did not run.{why}", False
    if facts.execution == "void":
        because = VOID_BECAUSE[facts.void_reason or "not_claimed"]
        return "void", f"The approval of {call} {because}, so it did not run. You may ask again.", True
    if facts.changes:
        return "edited", f"A person changed {call} before approving it: {_listed(facts.changes)}.{why}", False
    if facts.decided_by_kind != "person":
        return "approved", f"The call to {facts.tool} was approved automatically.{why}", False
    return "approved", f"A person approved {call}.{why}", False


def _on_question(facts: Facts, why: str) -> tuple[str, str, bool]:
    if facts.state == "approved":
        return "answered", f"A person answered: {_json(facts.answer)}{why}", False
    said = {"pending": "Nobody has answered yet.", "rejected": "A person declined to answer."}
    return facts.state, said.get(facts.state, "The question got no answer.") + why, facts.state == "expired"


def _listed(changes: list[dict[str, Any]]) -> str:
    sentences = [_in_words(change) for change in changes[:MAX_CHANGES_IN_MESSAGE]]
    if left_out := len(changes) - len(sentences):
        sentences.append(f"and {left_out} more")
    return "; ".join(sentences)


def _in_words(change: dict[str, Any]) -> str:
    if "to" not in change:
        return f"{change['path']} was removed"
    if "from" not in change:
        return f"{change['path']} was added as {_short(change['to'])}"
    return f"{change['path']} from {_short(change['from'])} to {_short(change['to'])}"


def _short(value: Any) -> str:
    text = _json(value)
    return text if len(text) <= MAX_VALUE_CHARS else text[:MAX_VALUE_CHARS] + "…"


def _json(value: Any) -> str:
    return simplejson.dumps(value, ensure_ascii=False, separators=(",", ":"))
