"""The base class of step types.

A type reads values and returns what it wants done. Only the engine writes.
"""

from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from typing import Any, ClassVar, NamedTuple

from django.conf import settings

from core import exactjson, placeholders
from core.errors import Fault, Invalid, suggest
from workflows.language.graph import Exit, Graph, Spec

Values = Mapping[str, Any]

NAME = {
    "type": "string",
    "pattern": r"^[A-Za-z0-9_][A-Za-z0-9_-]*$(?!\n)",
    "maxLength": 100,
    "description": "Letters, digits, _ and -.",
}
STEP_ID = {"type": "string", "description": "The id of a step."}
INPUT = {"type": ["object", "string"], "description": "An object, or one placeholder that gives one."}
SECONDS = {"type": "number", "exclusiveMinimum": 0, "maximum": 315_360_000, "description": "Seconds."}


class Known(NamedTuple):
    """The names that a definition may use."""

    roles: Collection[str]
    agents: Collection[str]
    tools: Collection[str]
    databases: Collection[str]
    workflows: Collection[str]
    environment: bool  # Whether it may use env:NAME, which only the configuration file can.
    senders: Mapping[str, Collection[str]]  # All "agents" and "users".


class Done(NamedTuple):
    output: Any
    exit: Exit


class Ask(NamedTuple):
    data: dict[str, Any]


class Act(NamedTuple):
    input: dict[str, Any]


class Delegate(NamedTuple):
    workflow: str
    input: dict[str, Any]


class Wait(NamedTuple):
    until: datetime | None


class StepType:
    properties: ClassVar[dict[str, Any]]
    required: ClassVar[list[str]] = []
    templated: ClassVar[list[str]] = []
    input_key: ClassVar[str] = "input"
    is_approval: ClassVar[bool] = False  # A person's yes to it covers the steps that follow.
    only_decides: ClassVar[bool] = False  # It has no effect of its own, so it is safe to run again.
    waits: ClassVar[bool] = False  # For a time or a signal, and not for a person.
    ends_run: ClassVar[bool] = False

    def check(self, spec: Spec, graph: Graph, known: Known) -> Iterator[Fault]:
        """Yield the faults that the JSON Schema cannot find. Any key may be missing from `spec`."""
        return iter(())

    def templates(self, spec: Spec) -> dict[str, Any]:
        """The parts that hold placeholders, by key."""
        return {key: spec[key] for key in self.templated if key in spec}

    def is_gated(self, spec: Spec) -> bool:
        """Whether it waits for a person, whatever policy says."""
        return False

    def sub_workflow(self, spec: Spec) -> str | None:
        """The name of the workflow that it runs as a sub-run."""
        return None

    def signal(self, spec: Spec) -> str | None:
        """The name of the signal that it waits for."""
        return None

    def registered_tool(self, spec: Spec) -> str | None:
        """The name of the tool that gets its input, and that may have secret fields."""
        return None

    def takes_feedback(self, spec: Spec) -> bool:
        """Whether it has an input that a request for changes can add its reason to."""
        return not self.only_decides

    def expected_output(self, input: Any) -> Any:
        """As much of its result as is known before it runs."""
        return None

    def describe_branches(self, spec: Spec) -> str:
        """Say where its branches lead, to be appended to `describe`."""
        return ""

    def describe(self, spec: Spec) -> str:
        """Complete the sentence "This step …"."""
        raise NotImplementedError

    def begin(self, spec: Spec, values: Values) -> Done | Ask | Act | Delegate | Wait:
        """Fill in the step's placeholders, and say what it needs. Raises Invalid to fail the step."""
        raise NotImplementedError


def unknown(key: str, noun: str, name: str | None, names: Collection[str]) -> Iterator[Fault]:
    if name is not None and name not in names:
        yield Fault(key, f'There is no {noun} "{name}".', suggest(name, names))


def render_object(spec: Spec, key: str, values: Values) -> dict[str, Any]:
    rendered = placeholders.render(spec.get(key, {}), values)
    if not isinstance(rendered, dict):
        raise Invalid(f"The step's {key} must be an object with named fields.")
    return within_limits(rendered)


def within_limits(value: Any) -> Any:
    # Results can hold earlier results, so a chain of steps could otherwise double in size at each.
    text = exactjson.dumps(value)
    placeholders.check_size(len(text))
    if text.count("{") + text.count("[") > settings.SECONDKEY_MAX_JSON_DEPTH and any(
        len(path) > 2 * settings.SECONDKEY_MAX_JSON_DEPTH for path, _ in exactjson.leaves(value)
    ):
        raise exactjson.too_deep(())
    return value
