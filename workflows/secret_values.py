"""The values that go into tools' secret fields, anywhere in an outermost run and its sub-runs."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any
from urllib.parse import quote
from uuid import UUID

from core import exactjson, placeholders
from core.errors import Invalid
from tools import secrets
from tools.registry import tool_named
from workflows.language.graph import Spec
from workflows.models import Run, Step, Version, load_version
from workflows.steps import type_of
from workflows.steps.base import Values, within_limits


class SecretValues:
    """Follows values through the steps, in order.

    A value must be hidden before it reaches its tool. So a step that has not run is taken to get the
    input that it would get now, an approval to pass its data on, and a sub-workflow to do the same inside.
    """

    def __init__(self, run: Run) -> None:
        root = Run.objects.get(pk=run.root_id) if run.parent_step_id else run
        self._versions = {name: load_version(UUID(version)) for name, version in root.pinned.items()}
        self.fields_by_tool = _secret_fields([root.cached_version, *self._versions.values()])
        self.values: set[str] = set()
        if not self.fields_by_tool:
            return
        self._rounds: dict[tuple[str, str], list[Any]] = defaultdict(list)
        steps = Step.objects.filter(run__root_id=root.pk).exclude(started_at=None).order_by("round")
        for step in steps.values_list(
            "run__path", "name", "input", "output", "superseded", "exit", named=True
        ):
            self._rounds[step.run__path, step.name].append(step)
        self._expected_outputs: dict[tuple[str, str], Any] = {}
        self._follow(root.cached_version, root.input, path="")
        # An http step encodes the values in its URL.
        self.values |= {quote(exactjson.storable(value), safe="") for value in self.values}

    def _follow(self, version: Version, input: Any, path: str) -> Any:
        """Collect the secrets of the run at this path, which may not exist yet, and return its output."""
        values = {"workflow": {"input": input}}
        result = None
        for name in version.graph.order:
            spec = version.graph.specs[name]
            result = values[name] = values[spec.get("output", name)] = self._follow_step(spec, values, path)
        template = version.definition.get("output")
        return result if template is None else _render(template, values)

    def _follow_step(self, spec: Spec, values: Values, path: str) -> Any:
        rounds = self._rounds.get((path, spec["id"]), [])
        current = next((step for step in rounds if not step.superseded), None)
        step_type = type_of(spec)
        template = spec.get(step_type.input_key)
        input = _render(template, values) if current is None or current.input is None else current.input
        if fields := self.fields_by_tool.get(step_type.registered_tool(spec) or ""):
            inputs = [_render(template, values), *(step.input for step in rounds)]
            self._collect(inputs, template, values, fields)
        expected = step_type.expected_output(input)
        if name := step_type.sub_workflow(spec):
            expected = self._follow_sub_run(name, input, f"{path}{spec['id']}/", has_started=bool(rounds))
        return current.output if current and current.exit else expected

    def _follow_sub_run(self, name: str, input: Any, path: str, *, has_started: bool) -> Any:
        if has_started:
            return self._follow(self._versions[name], input, path)
        # Many steps may name one workflow, at every level, so each input is followed only once.
        key = name, exactjson.digest(input)
        if key not in self._expected_outputs:
            self._expected_outputs[key] = self._follow(self._versions[name], input, path)
        return self._expected_outputs[key]

    def _collect(self, inputs: list[Any], template: Any, values: Values, fields: Collection[str]) -> None:
        self.values |= secrets.values_in(inputs, fields)
        # In "Bearer {{workflow.input.token}}", the token alone is a secret too.
        templates = [holder[key] for field in fields for holder, key in secrets.places(template, field)]
        parts = [_render(str(reference), values) for reference in placeholders.references(templates)]
        self.values |= secrets.values_in({"parts": parts}, ["parts"])


def _secret_fields(versions: list[Version]) -> dict[str, list[str]]:
    specs = (spec for version in versions for spec in version.graph.specs.values())
    names = {name for spec in specs if (name := type_of(spec).registered_tool(spec))}
    return {name: tool.secret_fields for name in names if (tool := tool_named(name)) and tool.secret_fields}


def _render(template: Any, values: Values) -> Any:
    try:
        return within_limits(placeholders.render(template, values, missing=lambda _: None))
    except Invalid:
        return None  # It is too large, so the step would fail.
