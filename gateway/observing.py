"""A server that only observes: its calls run at once, unless something forbids them outright."""

from django.utils import timezone

from accounts.models import Caller
from observations import services as observations
from observations.budgets import ObservedLedger
from observations.forecasts import forecast
from reviews import facts, guards
from reviews.models import Review
from reviews.policy import judge, versions
from reviews.policy.rules import Effect
from reviews.services import stops
from tools.registry import tool_named


def record_if_free(draft: Review, caller: Caller) -> bool:
    """Record the call, which may then run. False means that it must be proposed, as if enforcing."""
    if _is_gated(draft):
        return False
    if refusal := stops.stopped(draft.agent_id):
        raise refusal
    call = {"tool": draft.tool, "arguments": draft.arguments, "run_id": draft.run_id}
    observations.record([call], actor=caller, agent_name=draft.agent_name)
    return True


def _is_gated(draft: Review) -> bool:
    tool, policy = tool_named(draft.tool), versions.current()
    if (tool and tool.requires_approval) or guards.over(draft.agent) is not guards.NONE:
        return True
    if tool:
        judge.check_schema(draft.arguments, tool.schema)
    call = judge.call_of(draft, timezone.now())
    if not any(
        rule.effect == Effect.DENY and rule.covers(each)
        for rule in policy.every_rule()
        for each in call.spellings
    ):
        return False
    facts.fetch_for(draft, tool)
    found = forecast(policy, judge.call_of(draft, call.now), None, ObservedLedger())
    # An error may have hidden the deny rule.
    return found.would == Effect.DENY or bool(found.errors)
