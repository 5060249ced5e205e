from collections.abc import Iterator
from typing import Any

from attachments.services import MAX_NAMED
from core.errors import Fault
from reviews.options import Option
from workflows.language.graph import Graph, Spec
from workflows.steps import gate
from workflows.steps.base import (
    INPUT,
    NAME,
    SECONDS,
    STEP_ID,
    Ask,
    Known,
    StepType,
    Values,
    render_object,
    unknown,
)

REQUEST_CHANGES = "request_changes"
DEFAULT_ROUNDS = 3
STANDARD = {
    option.value: option
    for option in [
        Option("approve", "Approve", "approve", ""),
        Option("reject", "Reject", "reject", ""),
        Option(REQUEST_CHANGES, "Request changes", "reject", "", needs_reason=True),
        Option("request_info", "Ask for more", "ask", ""),
    ]
}
REVISE = {
    "type": "object",
    "required": ["step"],
    "additionalProperties": False,
    "properties": {"step": STEP_ID, "max_rounds": {"type": "integer", "minimum": 1, "maximum": 100}},
    "description": "The earlier step that request_changes runs again, and how many times it may.",
}
OPTION = {
    "type": ["object", "string"],
    "required": ["value"],
    "additionalProperties": False,
    "properties": {
        "value": NAME | {"maxLength": 50},
        "label": {"type": "string", "minLength": 1, "maxLength": 100},
        "outcome": {"enum": ["approve", "reject"]},
        "needs_reason": {"type": "boolean"},
        "revise": REVISE,
    },
}
ATTACHMENTS = {
    "type": ["array", "string"],
    "items": {"type": "string"},
    "maxItems": MAX_NAMED,
    "description": "Files to show: their ids, or placeholders that give them.",
}


class ApprovalStep(StepType):
    properties = gate.PROPERTIES | {
        "timeout_seconds": SECONDS,
        "data": INPUT | {"description": "What is approved. A reviewer may edit it, and later steps read it."},
        "approval_options": {"type": "array", "minItems": 1, "maxItems": 10, "items": OPTION},
        "revise": REVISE,
        "attachments": ATTACHMENTS,
    }
    templated = ["data", "attachments", *gate.TEMPLATED]
    input_key = "data"
    is_approval = only_decides = True

    def check(self, spec: Spec, graph: Graph, known: Known) -> Iterator[Fault]:
        yield from gate.check(spec, known)
        yield from _faults_in_options(spec)
        if revise := revision(spec):
            yield from unknown("revise.step", "step", revise["step"], graph.specs)
            if revise["step"] in graph.specs.keys() - graph.ancestors(spec["id"]):
                yield Fault(
                    "revise.step", f'"{revise["step"]}" does not come before it.', "Name an earlier step."
                )

    def is_gated(self, spec: Spec) -> bool:
        return True

    def expected_output(self, input: Any) -> Any:
        return {"data": input}

    def describe(self, spec: Spec) -> str:
        return f"asks {gate.in_words(spec)}"

    def begin(self, spec: Spec, values: Values) -> Ask:
        return Ask(render_object(spec, self.input_key, values))


def revision(spec: Spec) -> dict[str, Any] | None:
    """Return the `revise` setting, from the step or from its request_changes option."""
    return next((option["revise"] for option in _listed(spec) if "revise" in option), spec.get("revise"))


def options(spec: Spec) -> list[Option]:
    """The step's options, without their consequences. One that rejects is always included."""
    found = {}
    for listed in _listed(spec):
        value = listed["value"]
        usual = STANDARD.get(value) or Option(
            value, value.replace("_", " ").capitalize(), listed["outcome"], ""
        )
        needs_reason = usual.needs_reason or listed.get("needs_reason", False)
        found[value] = usual._replace(label=listed.get("label", usual.label), needs_reason=needs_reason)
    if "revise" in spec:
        found.setdefault(REQUEST_CHANGES, STANDARD[REQUEST_CHANGES])
    if all(option.outcome != "reject" for option in found.values()):
        found["reject"] = STANDARD["reject"]
    return list(found.values())


def _listed(spec: Spec) -> list[dict[str, Any]]:
    given = spec.get("approval_options", ["approve", "reject"])
    return [{"value": option} if isinstance(option, str) else option for option in given]


def _faults_in_options(spec: Spec) -> Iterator[Fault]:
    outcomes: dict[str, str | None] = {}
    for index, listed in enumerate(_listed(spec)):
        place, value = f"approval_options[{index}]", listed["value"]
        if value in outcomes:
            yield Fault(place, f'"{value}" is listed twice.', "Remove one.")
        outcomes[value] = STANDARD[value].outcome if value in STANDARD else listed.get("outcome")
        if outcomes[value] is None:
            yield Fault(
                place, f'"{value}" does not say what it does.', 'Add "outcome": "approve" or "reject".'
            )
        elif outcomes[value] != listed.get("outcome", outcomes[value]):
            yield Fault(place, f'The outcome of "{value}" is fixed.', "Remove its outcome, or rename it.")
        if "revise" in listed and value != REQUEST_CHANGES:
            yield Fault(
                place, "Only request_changes can revise.", "Move revise to that option, or to the step."
            )
    if not {"approve", None} & set(outcomes.values()):
        yield Fault("approval_options", "No option approves.", 'Add {"value": "approve"}.')
