"""A run as it is shown. A value that has gone into a tool's secret field is hidden throughout it."""

from collections.abc import Collection, Sequence
from typing import Any

from core import placeholders
from tools import secrets
from tools.models import Tool
from workflows.engine.values import values_for
from workflows.models import Run, Step


def hide_secrets(run: Run, steps: Sequence[Step], *, also: Collection[str] = ()) -> None:
    """Changes these instances, which must not be saved afterwards."""
    fields = _secret_fields(run)
    values = secrets_of(run, fields) | set(also)
    rows: list[Any] = [run, *steps]
    for row in rows:
        row.input, row.output, row.error = secrets.scrubbed([row.input, row.output, row.error], values)
    for step in steps:
        step.input = secrets.masked(step.input, fields.get(step.name, []))


def secrets_of(run: Run, fields: dict[str, Any] | None = None) -> set[str]:
    fields = _secret_fields(run) if fields is None else fields
    return {value for name in fields for value in secrets.values_in(_inputs(run, name), fields[name])}


def _secret_fields(run: Run) -> dict[str, Any]:
    """By step."""
    calls = {name: spec["tool_name"] for name, spec in run.graph.specs.items() if spec["type"] == "tool"}
    if not calls:
        return {}
    tools = Tool.objects.filter(name__in=calls.values(), secret_fields__isnull=False)
    by_tool = dict(tools.values_list("name", "secret_fields"))
    return {name: by_tool[tool] for name, tool in calls.items() if by_tool.get(tool)}


def _inputs(run: Run, name: str) -> list[object]:
    """What the step was given, and what it would be given now, since it may not have started."""
    template = run.graph.specs[name].get("input")
    expected = placeholders.render(template, values_for(run, template), missing=lambda _: None)
    return [expected, *run.steps.filter(name=name).values_list("input", flat=True)]
