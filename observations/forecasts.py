"""What policy would do with a call. Nothing here writes, spends or fetches."""

from typing import NamedTuple

from core import schemas
from reviews import guards
from reviews.policy import trial
from reviews.policy.judge import ALWAYS
from reviews.policy.rules import MANIFEST, SCHEMA, Charge, Effect, Ledger, Policy, ProposedCall
from tools.models import Tool

MOST_FAULTS = 3
NEEDS_FACTS = "An earlier rule needs a fact, and none is fetched for an observed call."


class Forecast(NamedTuple):
    would: Effect
    rule: str
    why: str
    approvers: dict[str, int]  # Empty unless it would go to people.
    errors: dict[str, str]  # The rules that could not be evaluated, by name.
    charge: Charge | None = None  # What allowing it would take from a budget.
    sample: float = 0  # The share of such allowed calls that would go to a person anyway.


def forecast(
    policy: Policy, call: ProposedCall, tool: Tool | None, ledger: Ledger, guard: guards.Guard = guards.NONE
) -> Forecast:
    """As for a proposal, except that grants, earlier rejections and samples play no part."""
    if objection := guard.objection(call.tool, call.arguments):
        return Forecast(Effect.DENY, MANIFEST, objection, {}, {})
    if tool and tool.schema and (faults := schemas.faults(call.arguments, tool.schema)):
        why = " ".join(str(fault.under("arguments")) for fault in faults[:MOST_FAULTS])
        return Forecast(Effect.DENY, SCHEMA, why, {}, {})
    match = policy.match(call, ledger)
    rule = match.rule
    errors = {each.name: error for each, error in trial.errors_before(policy, call, match)}
    if rule.effect != Effect.ALLOW:
        approvers = rule.route.approvers if rule.effect == Effect.REVIEW else {}
        return Forecast(rule.effect, rule.name, match.why, approvers, errors)
    objection = ALWAYS if tool and tool.requires_approval else NEEDS_FACTS if match.lacks_facts else ""
    if not objection:
        return Forecast(Effect.ALLOW, rule.name, match.why, {}, errors, match.charge, rule.sample)
    instead = policy.route_instead(call)
    why = f'The rule "{rule.name}" would allow this, but it comes to a person. {objection}'
    return Forecast(Effect.REVIEW, instead.name, why, instead.route.approvers, errors)
