"""Narrow allow rules that people's past decisions support. Nothing here adopts one by itself."""

import glob
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import timedelta
from typing import Any, NamedTuple

from django.utils import timezone
from django.utils.text import slugify

from audit.actors import Actor
from core import documents, exactjson
from insights import boundaries, comparisons
from insights.boundaries import Boundary, Decision, Tally
from insights.replay import ROWS_IN_MEMORY
from reviews.models import PolicyVersion, Review, State
from reviews.policy import versions
from reviews.policy.rules import DEFAULT, Effect, Rule
from tools.models import Tool

LOOK_BACK = timedelta(days=90)
LIFETIME = timedelta(days=90)
MAX_DECISIONS = 20_000
MAX_VALUE_CHARS = 101
SAMPLE = exactjson.Number("0.05")


class Suggestion(NamedTuple):
    tool: str
    condition: str
    rule: dict[str, Any]
    before: str  # The rule that now sends these calls to people.
    evidence: str

    @property
    def as_yaml(self) -> str:
        return documents.to_yaml(self.rule)

    @property
    def as_json(self) -> str:
        return exactjson.dumps(self.rule)


def suggest() -> Iterator[Suggestion]:
    policy, today = versions.current(), timezone.now().date()
    tools = Tool.objects.in_bulk(field_name="name")
    for (name, rule_name), decisions in _decisions().items():
        source, tool = policy.named(rule_name), tools.get(name, Tool())
        adopted = policy.named(_name(name, rule_name))
        if adopted and (adopted.expires is None or today < adopted.expires):
            continue
        if source and source.effect == Effect.REVIEW and name.isprintable() and not tool.requires_approval:
            private = [*(tool.identity or []), *(tool.secret_fields or [])]
            if boundary := boundaries.find(decisions, ignoring=private):
                yield from_boundary(name, source, boundary, Tally.of(decisions))


def from_boundary(tool: str, source: Rule, boundary: Boundary, everything: Tally) -> Suggestion:
    field = comparisons.in_cel(boundary.field)
    by_day: Counter[Any] = Counter()
    sums = bool(boundary.span and boundary.span[0] > 0 and isinstance(boundary.field, str))
    for decision in boundary.inside:
        by_day[decision.day] += decision.arguments[boundary.field] if sums else 1
    busiest = math.ceil(max(by_day.values()))
    condition = f"{field} in {exactjson.dumps(boundary.values)}"
    if boundary.span:
        condition = f"{field} >= {boundary.span[0]} && {field} <= {boundary.span[1]}"
    if boundary.comparison:
        condition = f"{boundary.comparison} && {condition}" if boundary.span else str(boundary.comparison)
    rule = {
        "name": _name(tool, source.name),
        "tools": [glob.escape(tool)],
        "agents": sorted({glob.escape(decision.agent) for decision in boundary.inside}),
        # Include the source rule's condition, so that the new rule takes no calls from a later deny rule.
        "when": f"{condition} && ({source.when.source})" if source.when else condition,
        "effect": "allow",
        "budget": {"sum": field, "limit": busiest, "per": "1d"} if sums else {"count": busiest, "per": "1d"},
        "sample": SAMPLE,
        "expires": (timezone.now() + LIFETIME).date().isoformat(),
    }
    inside = Tally.of(boundary.inside)
    outside = everything.without(inside)
    evidence = (
        f"People approved {inside.total - inside.objections:,} of {inside.total:,} such calls unchanged."
    )
    if outside.total:
        evidence += f" Of the other {outside.total:,}, they rejected or changed {outside.objections:,}."
    return Suggestion(
        tool, condition, rule, source.name, f"{evidence} The budget is that of the busiest day."
    )


def adopt(rule: dict[str, Any], before: str, *, actor: Actor, based_on: int) -> None:
    latest = PolicyVersion.objects.first()
    draft = latest.document if latest else {}
    rules = [each for each in draft.get("rules") or [] if each["name"] != rule.get("name")]
    names = [*(each["name"] for each in rules), DEFAULT]
    rules.insert(names.index(before) if before in names else len(rules), rule)
    versions.save(draft | {"rules": rules}, actor=actor, based_on=based_on)


def _name(tool: str, source: str) -> str:
    return f"routine-{slugify(tool)[:60]}-{exactjson.digest([tool, source])[:4]}"


def _decisions() -> dict[tuple[str, str], list[Decision]]:
    decided = Review.objects.calls_of_agents().filter(
        purged_at=None,
        decided_by_kind="person",
        state__in=[State.APPROVED, State.REJECTED],
        created_at__gt=timezone.now() - LOOK_BACK,
    )
    fields = [
        "tool",
        "rule",
        "agent_name",
        "arguments",
        "original_arguments",
        "facts",
        "original_facts",
        "state",
        "was_edited",
        "created_at",
    ]
    rows: Any = decided.order_by("-created_at").values_list(*fields, named=True)[:MAX_DECISIONS]
    grouped = defaultdict(list)
    for row in rows.iterator(ROWS_IN_MEMORY):
        proposed = row.original_arguments if row.was_edited else row.arguments
        # Only short values can be part of a rule, and the rest need not stay in memory.
        short = {
            k: v
            for k, v in proposed.items()
            if not isinstance(v, dict | list) and len(str(v)) < MAX_VALUE_CHARS
        }
        short |= comparisons.fields_of(row.original_facts if row.was_edited else row.facts)
        objected = row.state == State.REJECTED or row.was_edited
        grouped[row.tool, row.rule].append(Decision(short, objected, row.agent_name, row.created_at.date()))
    return grouped
