"""Moves steps' attempts, and the steps that are queued, into the table of calls."""

from collections.abc import Callable, Iterator
from importlib import import_module
from itertools import islice
from typing import Any

from django.db import migrations, models

BATCH = 500


def move(apps: Any, schema_editor: Any) -> None:
    if schema_editor.connection.vendor == "postgresql":
        # A worker of the earlier release must not start a call between the copy and the drop.
        schema_editor.execute("LOCK TABLE workflows_step, workflows_attempt")
    call = apps.get_model("calls", "Call")
    for calls in (_ended(apps), _open(apps)):
        while batch := [call(kind="step", **fields) for fields in islice(calls, BATCH)]:
            call.objects.bulk_create(batch)


def _ended(apps: Any) -> Iterator[dict[str, Any]]:
    attempts = apps.get_model("workflows", "Attempt").objects
    ended = attempts.exclude(step__state="running", step__attempt=models.F("number"))
    kept = ["number", "idempotent", "unclear", "error", "started_at", "finished_at"]
    for attempt in ended.values("step", *kept).iterator(BATCH):
        times = dict.fromkeys(["due_at", "queued_at"], attempt["started_at"])
        yield {"owner_id": str(attempt.pop("step")), "state": "ended", **times, **attempt}


def _open(apps: Any) -> Iterator[dict[str, Any]]:
    destination_of = import_module("reviews.migrations.0003_how_calls_were_judged").destination_finder(apps)
    steps = apps.get_model("workflows", "Step").objects.filter(state__in=["queued", "running"])
    for step in steps.select_related("run__version").iterator(BATCH):
        spec = next(each for each in step.run.version.definition["steps"] if each["id"] == step.name)
        if spec["type"] != "workflow":
            yield _call_of(step, spec, destination_of)


def _call_of(step: Any, spec: dict[str, Any], destination_of: Callable[[str, Any], str]) -> dict[str, Any]:
    run, is_running = step.run, step.state == "running"
    tool = f"agent:{spec['agent_id']}" if spec["type"] == "agent" else spec.get("tool_name", "http")
    allowed = int(spec.get("retry", {}).get("max_attempts", 10 if tool == "email" else 3))
    number, retries = step.attempt + (not is_running), max(allowed - step.attempts_left - is_running, 0)
    attempt = step.attempts.filter(number=number).first()
    return {
        "owner_id": str(step.pk),
        "target": tool,
        "caller": f"agent {run.agent_id}" if run.agent_id else f"workflow {run.workflow_id}",
        "destination": destination_of(tool, step.input),
        "state": step.state,
        "due_at": step.due_at,
        "parked": step.parked,
        "number": number,
        "retries": retries,
        "queued_at": step.started_at,
        "maybe_ran": step.attempts.filter(unclear=True, number__gte=number - retries).exists(),
        "idempotent": bool(attempt and attempt.idempotent),
        "started_at": attempt and attempt.started_at,
    }


class Migration(migrations.Migration):
    dependencies = [("workflows", "0001_initial"), ("reviews", "0004_calls")]
    operations = [
        migrations.RunPython(move),
        migrations.DeleteModel("Attempt"),
        migrations.RemoveIndex("step", "step_due"),
        migrations.RemoveField("step", "attempts_left"),
        migrations.RemoveField("step", "due_at"),
        migrations.RemoveField("step", "parked"),
        migrations.AlterField(
            "step",
            "attempt",
            models.PositiveIntegerField(default=0, help_text="How many calls it has started."),
        ),
    ]
