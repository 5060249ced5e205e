"""Trying one call on a policy, to see why each rule did or did not match. Nothing is stored or spent."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

from core import cel, display, exactjson, schemas
from core.errors import Path
from reviews.policy import budgets, paths
from reviews.policy.rules import Charge, Effect, Match, Policy, ProposedCall, Rule
from tools import registry

MATCHED, NO_MATCH, ERROR, NOT_REACHED = "matched", "no match", "error", "not reached"
_ABSENT = object()


class Line(NamedTuple):
    rule: Rule
    result: str
    why: str
    values: list[tuple[str, str]]  # What its condition read.


class Trial(NamedTuple):
    effect: Effect | None  # None: the call does not fit its tool's schema, so no rule sees it.
    rule: Rule
    notes: list[str]
    lines: list[Line]


class _ReadOnlyLedger:
    def fits(self, charge: Charge, now: datetime) -> bool:
        return budgets.has_room(charge, now)


def try_call(policy: Policy, call: ProposedCall) -> Trial:
    tool = registry.tool_named(call.tool)
    not_given = [name for name in (tool and tool.facts) or {} if name not in call.facts]
    call = replace(call, lacks_facts=bool(not_given))
    match = policy.match(call, _ReadOnlyLedger())
    lines = list(_lines(policy, call, match))
    if tool and tool.schema and (faults := schemas.faults(call.arguments, tool.schema)):
        return Trial(None, match.rule, [str(fault.under("arguments")) for fault in faults], lines)
    if match.rule.effect == Effect.ALLOW and tool and tool.requires_approval:
        note = f'The rule "{match.rule.name}" would allow this, but the tool always needs a person.'
        return Trial(Effect.REVIEW, policy.route_instead(call), [note], lines)
    if match.effect != match.rule.effect:
        note = f'The rule "{match.rule.name}" would allow this, but a fact is missing.'
        hints = [f"Give these under Facts: {', '.join(not_given)}."] if not_given else []
        return Trial(Effect.REVIEW, policy.route_instead(call), [note, *hints], lines)
    notes = [f"{match.rule.sample:.0%} of such calls go to a person anyway."] if match.rule.sample else []
    return Trial(match.rule.effect, match.rule, notes, lines)


def errors_before(policy: Policy, call: ProposedCall, match: Match) -> Iterator[tuple[Rule, str]]:
    """Yield each rule that could not be evaluated on the way to this match, with its error."""
    for rule in policy.rules if match.error or match.passed_over else ():
        if error := _error(rule, call):
            yield rule, error
        if rule is match.rule:
            return


def _error(rule: Rule, call: ProposedCall) -> str:
    try:
        if rule.applies_to(call) and rule.budget:
            rule.budget.charge_for(call, rule.name)
    except cel.CelError as error:
        missing = rule.missing_facts(call)
        return f'The fact "{missing[0]}" is missing.' if missing else str(error)
    return ""


def _lines(policy: Policy, call: ProposedCall, match: Match) -> Iterator[Line]:
    is_reached = True
    for rule in policy.every_rule():
        is_winner = rule is match.rule
        values = _values(rule, call) if rule.covers(call) else []
        if error := _error(rule, call):
            outcome = "So the rule applies." if is_winner else "So the rule is passed over."
            result, why = ERROR, f"{error} {outcome}" if is_reached else error
        elif is_winner:
            result, why = MATCHED, "No rule matched." if rule is policy.default else ""
        elif not rule.applies_to(call):
            result, why = NO_MATCH, _why_not(rule, call)
        elif is_reached:
            result, why = NO_MATCH, "Its budget has no room for this." if rule.budget else match.why
        else:
            result, why = NOT_REACHED, "" if rule is policy.default else "It would match, but comes too late."
        yield Line(rule, result if is_reached else NOT_REACHED, why, values)
        is_reached = is_reached and not is_winner


def _why_not(rule: Rule, call: ProposedCall) -> str:
    if not rule.covers_tool(call.tool):
        return f"It is only for the tools {', '.join(rule.tools or [])}."
    if not rule.covers_agent(call.agent):
        return f"It is only for the agents {', '.join(rule.agents or [])}."
    if not rule.covers(call):
        return f"It expired on {rule.expires}."
    failed = (
        [clause for clause in paths.clauses(rule.when.source) if _is_false(clause, call)] if rule.when else []
    )
    return (
        f"This is false: {' and '.join(failed)}"
        if failed
        else "The tool's name only looks like one that it allows."
    )


def _is_false(clause: str, call: ProposedCall) -> bool:
    try:
        return not cel.Expression(clause).holds(call.bindings)
    except cel.CelError:  # An earlier clause guards this one.
        return False


def _values(rule: Rule, call: ProposedCall) -> list[tuple[str, str]]:
    roots = {"args": call.arguments, "context": call.context, "facts": call.facts}
    wanted = [read.path for read in paths.reads(rule.when.source)] if rule.when else []
    found = {paths.spelled(path): _at(roots, path) for path in wanted if paths.EACH not in path}
    return [
        (name, "missing" if value is _ABSENT else display.one_line(exactjson.dumps(value), 120))
        for name, value in found.items()
    ]


def _at(value: Any, path: Path) -> Any:
    for part in path:
        if not isinstance(value, dict | list):
            return _ABSENT
        value = (value if isinstance(value, dict) else dict(enumerate(value))).get(part, _ABSENT)
    return value
