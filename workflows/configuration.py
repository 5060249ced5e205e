"""The workflows section of the configuration file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rest_framework import serializers

from accounts import roles
from accounts.models import Agent, User
from audit import trail
from audit.actors import Actor
from core import comments, documents
from core.configuration import Entries, Entry, assign, each, find
from core.errors import Fault, Invalid
from core.validation import Choice, JSONObject, Text
from reviews.policy.versions import shortages
from workflows import access
from workflows.language.checks import warnings_on
from workflows.models import Schedule, Version, Workflow
from workflows.services import definitions, schedules
from workflows.steps import gate, type_of


class Editors(Entry):
    users = serializers.ListField(child=Text(), default=list)
    roles = serializers.ListField(child=Text(), default=list)


class Starters(Editors):
    agents = serializers.ListField(child=Text(), default=list)


class Named(Entry):
    name = Text(required=False)
    description = Text(required=False)
    definition = JSONObject(required=False)


class ScheduleEntry(Entry):
    cron = Text(max_length=200)
    timezone = Text(default="UTC", max_length=64)
    input = JSONObject(default=dict)
    overlap = Choice(Schedule.Overlap.values, default=Schedule.Overlap.START.value)


class WorkflowEntry(Named):
    file = Text(required=False)
    owner = Text(required=False)
    starters = Starters(required=False)
    editors = Editors(required=False)
    schedule = ScheduleEntry(required=False, allow_null=True)


def apply_workflows(
    entries: Entries, *, folder: Path, source: comments.Source, actor: Actor
) -> Iterator[trail.Change | None]:
    complete = [
        _completed(entry, folder, source, f"workflows[{index}]") for index, entry in enumerate(entries)
    ]
    faults: list[Fault] = []
    for place, entry in each("workflows", complete):
        try:
            definitions.check(
                entry["name"], entry["definition"], author=None, also_known=[e["name"] for e in complete]
            )
        except Invalid as error:
            faults += error.under(entry.get("file") or f"{place}.definition").faults
        else:
            yield from _apply(entry, place, actor)
    if faults:
        raise Invalid.listing(faults)


def warnings() -> Iterator[str]:
    for workflow in Workflow.objects.select_related("current"):
        assert workflow.current
        yield from (f"In {workflow}: {warning}" for warning in warnings_on(workflow.current.graph))
    yield from approver_shortages()
    yield from stalled_schedules()


def stalled_schedules() -> Iterator[str]:
    for workflow in Workflow.objects.filter(schedule__paused_by="").select_related("owner"):
        if why := schedules.obstacle(workflow):
            yield f"The schedule of {workflow} starts no runs. {why}"


def approver_shortages() -> Iterator[str]:
    """Yield a warning for each gate that needs more approvers than there are."""
    for workflow in Workflow.objects.select_related("current"):
        assert workflow.current
        yield from shortages_in(workflow.current)


def shortages_in(version: Version) -> Iterator[str]:
    for name, spec in version.graph.specs.items():
        if type_of(spec).is_gated(spec):
            for seats in (gate.approvers(spec), gate.seats(spec.get("escalate_to", []))):
                yield from shortages(f'Step "{name}" of {version.workflow}', seats)


def _completed(entry: dict[str, Any], folder: Path, source: comments.Source, place: str) -> dict[str, Any]:
    if entry.get("file"):
        if "definition" in entry:
            raise Invalid.at(place, "Give a file or a definition, not both.")
        try:
            entry = _read(folder / entry["file"]) | entry
        except Invalid as error:
            raise error.under(entry["file"]) from None
    if not (entry.get("name") and "definition" in entry):
        raise Invalid.at(place, "A workflow needs a file, or a name and a definition.")
    if "source" not in entry:
        return entry | {
            "source": source.part(("workflows", entry["name"], "definition"), entry["definition"])
        }
    return entry


def _read(file: Path) -> dict[str, Any]:
    """A file holds a name and a definition, or a bare definition, which is then named after the file."""
    text = documents.read_text(file)
    content = documents.parse_file(file, text)
    if not isinstance(content, dict):
        raise Invalid("Expected an object with named fields.")
    content.pop("$schema", None)
    path = ("definition",) if "definition" in content else ()
    if not path:
        about = {key: content.pop(key) for key in ("name", "description") if key in content}
        content = about | {"definition": content}
    entry = {"name": file.stem} | Named.check(content)
    return entry | {"source": comments.Source(text).part(path, entry.get("definition"), with_heading=True)}


def _apply(entry: dict[str, Any], place: str, actor: Actor) -> Iterator[trail.Change | None]:
    workflow = Workflow.objects.filter(name=entry["name"]).first() or Workflow()
    fields: dict[str, Any] = {key: entry[key] for key in ("name", "description") if key in entry}
    if "owner" in entry:
        fields["owner"] = (
            find(User, entry["owner"], f"{place}.owner", key="username") if entry["owner"] else None
        )
    if "starters" in entry:
        fields["restricted"] = True
    change = trail.save(assign(workflow, fields, place), actor=actor)
    changed = list(change.fields) if change else []
    was, source = workflow.current.source if workflow.current else "", entry["source"]
    if version := definitions.save(workflow, entry["definition"], actor=actor, trusted=True, source=source):
        changed.append(f"definition (version {version.number})")
    elif comments.differ(was, source):
        changed.append("comments")
    for key, permission in [("starters", access.START), ("editors", access.EDIT)]:
        if key in entry and definitions.set_holders(
            workflow, permission, _holders(entry[key], f"{place}.{key}"), actor=actor
        ):
            changed.append(key)
    try:
        # Only this file can set a schedule, so an entry without one removes it.
        changed += ["schedule"] if schedules.save(workflow, entry.get("schedule"), actor=actor) else []
    except Invalid as error:
        raise error.under(f"{place}.schedule") from None
    if changed:
        yield trail.Change(f"workflow {workflow}", created=bool(change and change.created), fields=changed)


def _holders(names: dict[str, list[str]], place: str) -> definitions.Holders:
    return definitions.Holders(
        [find(User, name, f"{place}.users", key="username") for name in names["users"]],
        [roles.find(name, f"{place}.roles") for name in names["roles"]],
        [find(Agent, name, f"{place}.agents") for name in names.get("agents", [])],
    )
