"""The values that go into tools' secret fields, anywhere in an outermost run and its sub-runs."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any, Self
from urllib.parse import quote
from uuid import UUID

from core import exactjson, placeholders
from core.errors import Invalid
from tools import secrets
from tools.registry import tool_named
from workflows.language.graph import Spec
from workflows.models import Run, Step, Version, load_version
from workflows.steps import for_each, type_of
from workflows.steps.base import Values, within_limits
from workflows.values import input_of_step, values_of

COLUMNS = ["run__path", "name", "index", "item", "input", "output", "superseded", "exit", "started_at"]


class SecretValues:
    """Follows values through the steps, in order.

    A value must be hidden before it reaches its tool. So a step that has not run is taken to get the
    input that it would get now, an approval to pass its data on, and a sub-workflow to do the same inside.
    """

    def __init__(self, run: Run, item: Step | None = None) -> None:
        """With `item`, only the values that this item can come across, at a cost that others do not raise."""
        self._versions = {name: load_version(UUID(version)) for name, version in run.pinned.items()}
        is_outermost = item or not run.parent_step_id
        root = run if is_outermost else Run.objects.without_large_input().get(pk=run.root_id)
        self.fields_by_tool = _secret_fields([root.cached_version, *self._versions.values()])
        self.values: set[str] = set(item.secrets or ()) if item else set()
        if not self.fields_by_tool:
            return
        self._rounds: dict[tuple[str, str], dict[int | None, list[Any]]] = defaultdict(
            lambda: defaultdict(list)
        )
        self._expected_outputs: dict[tuple[str, str], Any] = {}
        self._items_left = for_each.MAX_ITEMS + for_each.MAX_NESTED_ITEMS
        if item is None:
            self._load(Run.objects.filter(root_id=root.pk))
            self._follow(root.cached_version, root.input, path="")
        elif item.child:
            self._load(with_sub_runs(item.child))
            self._follow(item.child.cached_version, item.child.input, item.child.path)
        elif fields := self.fields_by_tool.get(item.type.registered_tool(item.spec) or ""):
            self._collect([input_of_step(item)], item.spec.get("input"), values_of(item), fields)
        # An http step encodes the values in its URL.
        self.values |= {quote(exactjson.storable(value), safe="") for value in self.values}

    @classmethod
    def near(cls, step: Step) -> Self:
        """For a step that is locked. Inside an item, it leaves out the other items."""
        item = next(step.enclosing_items(), None)
        return cls(item.run if item else step.run, item)

    def _load(self, runs: Any) -> None:
        steps = Step.objects.filter(run__in=runs).exclude(started_at=None, index=None).order_by("round")
        for step in steps.values_list(*COLUMNS, named=True):
            self._rounds[step.run__path, step.name][step.index].append(step)

    def _follow(self, version: Version, input: Any, path: str) -> Any:
        """Collect the secrets of the run at this path, which may not exist yet, and return its output."""
        values = {"workflow": {"input": input}}
        result = None
        for name in version.graph.order:
            spec = version.graph.specs[name]
            follow = self._follow_items if "for_each" in spec else self._follow_step
            result = values[name] = values[spec.get("output", name)] = follow(spec, values, path)
        template = version.definition.get("output")
        return result if template is None else _render(template, values)

    def _follow_items(self, spec: Spec, values: Values, path: str) -> Any:
        rows = self._rounds[path, spec["id"]]
        if indexes := sorted(index for index in rows if index is not None):
            items = [rows[index][-1].item for index in indexes]
        else:
            listed = placeholders.render(spec["for_each"], values, missing=lambda _: None)
            # Lists inside lists multiply, and a run cannot have more items than these.
            items = listed[: min(for_each.MAX_ITEMS, self._items_left)] if isinstance(listed, list) else []
            self._items_left -= len(items)
        results = [
            {"item": item, "output": self._follow_step(spec, {**values, "item": item, "index": at}, path, at)}
            for at, item in enumerate(items)
        ]
        ended = next((step for step in rows.get(None, []) if step.exit and not step.superseded), None)
        return ended.output if ended else {"results": results}

    def _follow_step(self, spec: Spec, values: Values, path: str, index: int | None = None) -> Any:
        rounds = self._rounds[path, spec["id"]].get(index, [])
        current = next((step for step in rounds if not step.superseded), None)
        step_type = type_of(spec)
        template = spec.get(step_type.input_key)
        input = _render(template, values) if current is None or current.input is None else current.input
        if fields := self.fields_by_tool.get(step_type.registered_tool(spec) or ""):
            inputs = [_render(template, values), *(step.input for step in rounds)]
            self._collect(inputs, template, values, fields)
        expected = step_type.expected_output(input)
        if name := step_type.sub_workflow(spec):
            inner = f"{path}{spec['id']}{'' if index is None else f'[{index}]'}/"
            has_started = any(step.started_at for step in rounds)
            expected = self._follow_sub_run(name, input, inner, has_started=has_started)
        has_result = current and (current.exit if index is None else current.output is not None)
        return current.output if current and has_result else expected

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


def with_sub_runs(run: Run) -> list[UUID]:
    """Their ids. `Run.objects.under` would read the sub-runs of all the other items too."""
    found, level = [], [run.pk]
    while level:
        found += level
        level = list(Run.objects.filter(parent_step__run__in=level).values_list("pk", flat=True))
    return found


def _secret_fields(versions: list[Version]) -> dict[str, list[str]]:
    specs = (spec for version in versions for spec in version.graph.specs.values())
    names = {name for spec in specs if (name := type_of(spec).registered_tool(spec))}
    return {name: tool.secret_fields for name in names if (tool := tool_named(name)) and tool.secret_fields}


def _render(template: Any, values: Values) -> Any:
    try:
        return within_limits(placeholders.render(template, values, missing=lambda _: None))
    except Invalid:
        return None  # It is too large, so the step would fail.
