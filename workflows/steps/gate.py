"""The keys that say who approves a step. Approval steps and gated calls share them."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from accounts.models import REVIEWERS
from core.errors import Fault
from workflows.language.graph import Spec
from workflows.steps.base import STEP_ID, Known, unknown

CHANNELS = ["email", "slack", "teams", "webhook", "none"]
APPROVERS = {
    "type": ["object", "array", "string"],
    "additionalProperties": {"type": "integer", "minimum": 1, "maximum": 100},
    "items": {"type": "string"},
    "minProperties": 1,
    "minItems": 1,
    "description": 'Roles, and how many of each must approve: {"finance": 2}.',
}
TIMEOUT_BRANCH = {
    "type": "object",
    "required": ["step"],
    "additionalProperties": False,
    "properties": {"step": STEP_ID},
}
TEMPLATED = ["instructions", "context", "metadata"]
PROPERTIES: dict[str, Any] = {
    "approver_role": {"type": "string", "description": "One holder of this role must approve."},
    "approvers": APPROVERS,
    "instructions": {"type": "string"},
    "context": {"description": "Background for the reviewer."},
    "metadata": {"description": "Carried on the review."},
    "editable": {"type": "boolean"},
    "allow_self_approval": {"type": "boolean"},
    "decide_in_chat": {"type": "boolean", "description": "With false, nobody can vote on it in Slack."},
    "notification_channel": {
        "anyOf": [{"enum": CHANNELS}, {"type": "array", "minItems": 1, "items": {"enum": CHANNELS}}],
        "description": f"One of {', '.join(CHANNELS)}, or a list of them.",
    },
    "on_reject": STEP_ID,
    "on_timeout": {
        "anyOf": [{"enum": ["expire", "escalate", "approve"]}, TIMEOUT_BRANCH],
        "description": 'expire, escalate, approve, or {"step": ID}.',
    },
    "escalate_to": APPROVERS,
}


def seats(given: Any) -> dict[str, int]:
    if isinstance(given, dict):
        return {role: int(count) for role, count in given.items()}
    return dict(Counter([given] if isinstance(given, str) else given))


def approvers(spec: Spec) -> dict[str, int]:
    return seats(spec.get("approvers") or spec.get("approver_role", REVIEWERS))


def in_words(spec: Spec) -> str:
    return " and ".join(
        role if count == 1 else f"{count} of {role}" for role, count in approvers(spec).items()
    )


def check(spec: Spec, known: Known) -> Iterator[Fault]:
    for key in ("approver_role", "approvers", "escalate_to"):
        for role in seats(spec.get(key, [])):
            yield from unknown(key, "role", role, known.roles)
    if "approver_role" in spec and "approvers" in spec:
        yield Fault("approvers", "It has both approver_role and approvers.", "Keep one.")
    if (spec.get("on_timeout") == "escalate") != ("escalate_to" in spec):
        yield Fault(
            "escalate_to", 'escalate_to and "on_timeout": "escalate" go together.', "Give both, or neither."
        )


def is_declared(spec: Spec) -> bool:
    """Whether the step itself asks for approval. Its tool may require approval too."""
    return spec.get("requires_approval", False) or spec.get("editable", False)
