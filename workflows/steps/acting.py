"""What agent, tool and http steps share: a call that a worker makes, perhaps behind a gate."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple

from attachments.services import NewFile
from core.errors import Fault
from tools.runners.base import Invocation
from workflows.language.graph import Graph, Spec
from workflows.steps import for_each, gate
from workflows.steps.base import SECONDS, Act, Known, StepType, Values, render_object

DEFAULT_TIMEOUT = 60
PROPERTIES: dict[str, Any] = (
    gate.PROPERTIES
    | for_each.PROPERTIES
    | {
        "requires_approval": {"type": "boolean"},
        "approval_timeout_seconds": SECONDS,
        "timeout_seconds": SECONDS | {"maximum": 86_400, "description": "Seconds for one attempt."},
        "idempotent": {"type": "boolean", "description": "It is safe to call again after a crash."},
        "retry": {
            "type": "object",
            "additionalProperties": False,
            "properties": {
                "max_attempts": {"type": "integer", "minimum": 1, "maximum": 100},
                "backoff_seconds": {"type": "number", "minimum": 0, "maximum": 86_400},
            },
        },
    }
)


class WithFile(NamedTuple):
    """A call's result, and the file that it describes, for the engine to store."""

    output: dict[str, Any]
    file: NewFile


class Target(NamedTuple):
    call: Callable[[Invocation], Any]  # It runs without a database connection.
    idempotent: bool


class ActingStep(StepType):
    templated: ClassVar[list[str]] = ["input", *gate.TEMPLATED]
    calls_something_registered = True

    def tool(self, spec: Spec) -> str:
        """The name under which reviewers and policy know this call."""
        raise NotImplementedError

    def target_name(self, spec: Spec, input: dict[str, Any]) -> str:
        """The name under which this call shares the workers; see calls.sharing."""
        return self.tool(spec)

    def target(self, spec: Spec, input: dict[str, Any], *, trusted: bool) -> Target:
        """Return the function that makes the call.

        Raises Invalid to fail the step. `trusted` means that an operator wrote the definition.
        """
        raise NotImplementedError

    def check_input(self, spec: Spec, input: dict[str, Any]) -> None:
        """Raise Invalid if the input cannot be used. A reviewer's edit is checked in the same way."""

    def only_reads(self, spec: Spec) -> bool:
        return False

    def is_gated(self, spec: Spec) -> bool:
        return gate.is_declared(spec)

    def with_feedback(self, input: dict[str, Any], feedback: str) -> dict[str, Any]:
        return input | {"feedback": feedback}

    def max_attempts(self, spec: Spec) -> int:
        return int(spec.get("retry", {}).get("max_attempts", 3))

    def check(self, spec: Spec, graph: Graph, known: Known) -> Iterator[Fault]:
        yield from gate.check(spec, known)
        yield from for_each.check(spec)
        named = next((key for key in ("approver_role", "approvers") if key in spec), None)
        if named and not self.is_gated(spec):
            yield Fault(named, "It names approvers, but nothing gates it.", 'Add "requires_approval": true.')

    def begin(self, spec: Spec, values: Values) -> Act:
        return Act(render_object(spec, "input", values))
