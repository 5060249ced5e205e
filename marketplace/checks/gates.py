"""Checks that an approval comes before each step that acts, and that it cannot be bypassed."""

from collections.abc import Iterator
from graphlib import TopologicalSorter

from marketplace import usage
from marketplace.checks.declarations import faults_of
from marketplace.checks.findings import Finding
from marketplace.models import Severity, Submission
from workflows.language.graph import ORDINARY, Graph, Spec
from workflows.steps import describe, gate, type_of
from workflows.steps.acting import ActingStep
from workflows.steps.for_each import MAX_ITEMS


def acts_without_approval(submission: Submission) -> Iterator[Finding]:
    manifest = submission.declared
    if any(faults_of(manifest)):
        message = "Its steps were not checked for approvals, because a definition is invalid."
        yield Finding(Severity.MEDIUM, "manifest.workflow", message)
        return

    parts = {part.name: part for part in manifest.parts}
    # A sub-agent is behind an approval if every step that runs it is. So its callers are looked at first.
    entered = dict.fromkeys(parts, True) | {"": False}
    for name in reversed(list(TopologicalSorter(usage.sub_agents_called(manifest)).static_order())):
        approved = _approved_before(Graph(parts[name].definition["steps"]), entered[name])
        for path, spec in parts[name].steps():
            if sub_agent := type_of(spec).sub_workflow(spec):
                entered[sub_agent] &= approved[spec["id"]]
            elif _acts(spec) and not (approved[spec["id"]] or gate.is_declared(spec)):
                does = describe(spec)
                message = f'The step "{spec["id"]}" {does}, and can be reached with no approval before it.'
                hint = "Put an approval step before it, or add requires_approval."
                yield Finding(Severity.MEDIUM, path, message, hint)


def weak_gates(submission: Submission) -> Iterator[Finding]:
    for path, spec in submission.declared.steps():
        if spec.get("on_timeout") == "approve":
            message = "It approves itself when nobody answers in time."
            yield Finding(Severity.HIGH, f"{path}.on_timeout", message, "Let it expire or escalate.")
        if spec.get("allow_self_approval") is True:
            message = "Whoever starts the run can approve it."
            yield Finding(Severity.HIGH, f"{path}.allow_self_approval", message, "Remove it.")


def repeats(submission: Submission) -> Iterator[Finding]:
    for path, spec in submission.declared.steps():
        if "for_each" in spec and gate.is_declared(spec) is not True:
            message = f"It can run for up to {MAX_ITEMS:,} items, and one approval before it covers them all."
            hint = "To have each item approved, put the approval on the step, or inside its sub-agent."
            yield Finding(Severity.LOW, f"{path}.for_each", message, hint)


def _approved_before(graph: Graph, at_entry: bool) -> dict[str, bool]:
    """For each step, whether every path to it goes through an approved approval step."""
    approved: dict[str, bool] = {}
    for name in graph.order:
        ways = [
            approved[source] or (type_of(graph.specs[source]).is_approval and exits <= ORDINARY)
            for source, exits in graph.before[name].items()
        ]
        needs_only_one = graph.specs[name].get("join") == "any"
        approved[name] = at_entry or (bool(ways) and (all(ways) if needs_only_one else any(ways)))
    return approved


def _acts(spec: Spec) -> bool:
    step_type = type_of(spec)
    return isinstance(step_type, ActingStep) and not step_type.only_reads(spec)
