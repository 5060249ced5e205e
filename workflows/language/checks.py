"""Checking a definition before it is saved."""

import re
from collections.abc import Collection, Iterator
from graphlib import CycleError
from itertools import pairwise
from typing import Any

from django.conf import settings

from core import placeholders, schemas
from core.errors import Fault, Invalid, dotted, suggest
from workflows.language import schema
from workflows.language.graph import HANDLERS, Exit, Graph, Spec, branches, dependencies
from workflows.steps import TYPES, approval, for_each, type_of
from workflows.steps.acting import ActingStep
from workflows.steps.base import Known, unknown

RUN_FIELDS = ["input", "id", "created_at"]
USUAL_HINT = "The schema at /api/schema/workflow describes each key."
SCHEDULE_HINT = "Only an operator can set one, beside the definition in the configuration file."


def faults_in(definition: Any, known: Known) -> list[Fault]:
    return [fault._replace(hint=fault.hint or USUAL_HINT) for fault in _faults(definition, known)]


def warnings_on(graph: Graph) -> Iterator[str]:
    """Yield a warning for each thing that is allowed, but is usually a mistake."""
    for name, sources in graph.before.items():
        spec = graph.specs[name]
        if (
            {"timeout_seconds", "on_timeout"} <= spec.keys()
            and isinstance(type_of(spec), ActingStep)
            and "approval_timeout_seconds" not in spec
        ):
            yield f'Step "{name}": timeout_seconds limits the call. Its review has approval_timeout_seconds.'
        if "for_each" in spec and not spec.get("stop_on_failure"):
            for exit in sorted({exit for exit, _ in branches(spec)} - {Exit.ERROR}):
                yield f'Step "{name}": with for_each, the {exit} branch is taken only with stop_on_failure.'
        for source in sources:
            if type_of(graph.specs[source]).ends_run and (len(sources) == 1 or spec.get("join") != "any"):
                yield f'Step "{name}" can never run: it follows "{source}", which ends the run.'
        if len(sources) < 2 or graph.specs[name].get("join") == "any":
            continue
        if _needs_both_sides(graph, name):
            yield f'Step "{name}" can never run: its predecessors exclude each other. Use "join": "any".'
        elif sum(not exits.isdisjoint(HANDLERS) for exits in sources.values()) > 1:
            yield f'Step "{name}" runs only if all that name it branch there. Consider "join": "any".'


def _needs_both_sides(graph: Graph, name: str) -> bool:
    required: dict[str, frozenset[Any]] = {}
    frontier, seen = [name], {name}
    while frontier:
        current = frontier.pop()
        if graph.specs[current].get("join") == "any" and len(graph.before[current]) > 1:
            continue
        for source, exits in graph.before[current].items():
            required[source] = required.get(source, exits) & exits
            if source not in seen:
                seen.add(source)
                frontier.append(source)
    return not all(required.values())


def _faults(definition: Any, known: Known) -> Iterator[Fault]:
    listed = definition.get("steps") if isinstance(definition, dict) else None
    if isinstance(listed, list) and len(listed) > (limit := settings.SECONDKEY_MAX_STEPS):
        message = f"{len(listed):,} steps are more than the limit of {limit:,} (SECONDKEY_MAX_STEPS)."
        yield Fault("steps", message, "Move some into a workflow of their own.")
        return
    for fault in schemas.faults(definition, schema.OUTLINE):
        yield fault._replace(hint=SCHEDULE_HINT) if fault.path == "schedule" else fault
    if not isinstance(listed, list):
        return
    if isinstance(definition.get("input_schema"), dict):
        yield from (
            fault.under("input_schema") for fault in schemas.faults_in_schema(definition["input_schema"])
        )

    # The later checks go on with what is well-formed, so that one fault does not hide the others.
    usable: dict[str, Spec] = {}
    places: dict[str, str] = {}
    for index, given in enumerate(listed):
        if isinstance(given, dict) and isinstance(name := given.get("id"), str):
            spec, faults = _well_formed(given)
            if name in usable:
                faults.append(Fault("id", "An earlier step has this id.", "Give each step its own."))
            else:
                usable[name], places[name] = spec, f"steps[{index}]"
            yield from (fault.under(f"steps[{index}]")._replace(step=name) for fault in faults)
        elif isinstance(given, dict) and "id" in given:
            yield Fault(f"steps[{index}].id", "Expected text.", "Put it in quotes.")

    graph = Graph(list(usable.values()))
    for name, fault in _faults_in_graph(graph, known):
        yield fault.under(places[name])._replace(step=name)
    yield from _faults_in_references("output", definition.get("output"), graph, set(graph.specs))


def _well_formed(given: Spec) -> tuple[Spec, list[Fault]]:
    kind = given.get("type")
    if not (isinstance(kind, str) and kind in TYPES):
        faults = [Fault("type", "Unknown step type.", suggest(str(kind), TYPES))] if "type" in given else []
        return {"id": given["id"]}, faults
    faults = schemas.faults(given, schema.of_step(TYPES[kind]))
    broken = {re.split(r"[.\[]", fault.path)[0] for fault in faults} - {"id"}
    allowed = schema.COMMON | TYPES[kind].properties
    return {key: value for key, value in given.items() if key in allowed and key not in broken}, faults


def _faults_in_graph(graph: Graph, known: Known) -> Iterator[tuple[str, Fault]]:
    taken = {*graph.specs, "workflow"}
    for name, spec in graph.specs.items():
        faults = [*_faults_in_edges(spec, graph), *_faults_in_step(spec, graph, known)]
        if name == "workflow":
            faults.append(Fault("id", '"workflow" stands for the run itself.', "Choose another id."))
        if (output := spec.get("output", name)) != name:
            if output in taken:
                faults.append(Fault("output", f'The name "{output}" is taken.', "Choose another."))
            taken.add(output)
        yield from ((name, fault) for fault in faults)

    for name, spec in graph.specs.items():
        yield from ((name, fault) for fault in _faults_beside_loop(spec, graph))

    handlers = {
        target for spec in graph.specs.values() for exit, target in branches(spec) if exit in HANDLERS
    }
    for previous, name in pairwise(graph.specs):
        if previous in handlers and name not in graph.targets and "depends_on" not in graph.specs[name]:
            message = f'It is listed after the handler "{previous}", so what it follows is unclear.'
            yield name, Fault("depends_on", message, "Name its predecessors in depends_on.")
    try:
        _ = graph.order
    except CycleError as error:
        cycle = error.args[1]
        hint = "Break it with depends_on. To go back to an earlier step, use revise."
        yield cycle[0], Fault("", f"These steps form a cycle: {' → '.join(cycle)}.", hint)


def _faults_beside_loop(spec: Spec, graph: Graph) -> Iterator[Fault]:
    """A call on a side branch of a revise loop is not run again.

    So no step may use both its result and the revised work.
    """
    revise = approval.revision(spec)
    if not (revise and revise["step"] in (before := graph.ancestors(spec["id"]))):
        return
    after, downstream = graph.descendants(spec["id"]), graph.descendants(revise["step"])
    loop = {revise["step"], spec["id"]} | (downstream & before)
    beside = downstream - loop - after
    fresh = after | {name for name in beside if _reads(graph.specs[name], graph) & loop}
    for name in graph.specs:
        is_call = name in beside and not (
            "type" in graph.specs[name] and type_of(graph.specs[name]).only_decides
        )
        if is_call and (mixing := graph.descendants(name) & fresh):
            message = (
                f'After a revision, "{min(mixing)}" would rest on what "{name}" made of the old version.'
            )
            yield Fault(
                "revise", message, f'Add "{name}" to this step\'s depends_on, so that it runs again too.'
            )


def _reads(spec: Spec, graph: Graph) -> set[str | None]:
    templates = type_of(spec).templates(spec) if "type" in spec else {}
    names = (_first_names(templates) - set(for_each.own_names(spec))) | _first_names(spec.get("for_each"))
    return {graph.names.get(name) for name in names}


def _first_names(template: Any) -> set[str]:
    found = placeholders.PLACEHOLDER.findall(" ".join(text for _, text in placeholders.texts(template)))
    return {placeholders.Reference(text).parts[0] for text in found}


def _faults_in_edges(spec: Spec, graph: Graph) -> Iterator[Fault]:
    for key, other in [*branches(spec), *(("depends_on", source) for source in dependencies(spec))]:
        yield from unknown(str(key), "step", other, graph.specs)


def _faults_in_step(spec: Spec, graph: Graph, known: Known) -> Iterator[Fault]:
    if "type" not in spec:
        return
    step_type = type_of(spec)
    yield from step_type.check(spec, graph, known)
    yield from _faults_in_feedback(spec, graph)
    if (templates := step_type.templates(spec)) or "for_each" in spec:
        ancestors = graph.ancestors(spec["id"])
        yield from _faults_in_references("for_each", spec.get("for_each"), graph, ancestors)
        for key, template in templates.items():
            yield from _faults_in_references(key, template, graph, ancestors, for_each.own_names(spec))


def _faults_in_feedback(spec: Spec, graph: Graph) -> Iterator[Fault]:
    revise = approval.revision(spec)
    if revise and revise["step"] in graph.ancestors(spec["id"]):
        revised = graph.specs[revise["step"]]
        if "type" in revised and not type_of(revised).takes_feedback(revised):
            message = "That step has no input, or JSON body, for the feedback to go into."
            yield Fault("revise.step", message, "Name the step that makes the work.")


def _faults_in_references(
    key: str, template: Any, graph: Graph, ancestors: set[str], own: Collection[str] = ()
) -> Iterator[Fault]:
    for path, text in placeholders.texts(template):
        place = key if key in ("condition", "when") else dotted((key, *path))
        try:
            references = placeholders.references(text)
        except Invalid as error:
            yield Fault(place, error.detail, "For literal braces, put a backslash before them.")
            continue
        for reference in references:
            name, *fields = reference.parts
            if name in own:
                continue
            if name == "workflow":
                if fields and fields[0] not in RUN_FIELDS:
                    yield Fault(
                        place, f'{reference}: a run has no "{fields[0]}".', suggest(fields[0], RUN_FIELDS)
                    )
            elif name not in graph.names:
                hint = suggest(name, [*graph.names, *own, "workflow"])
                hint = "Only a step with for_each has it." if name in for_each.NAMES else hint
                yield Fault(place, f'{reference}: no step or output is called "{name}".', hint)
            elif graph.names[name] not in ancestors:
                message = f'{reference}: "{graph.names[name]}" does not come before this step.'
                yield Fault(place, message, "Add it to depends_on.")
