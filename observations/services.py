"""Recording calls that ran without asking."""

from collections.abc import Mapping, Sequence
from typing import Any

from accounts.models import Agent, Caller
from core.db import locks
from core.db.transactions import atomic
from observations import budgets
from observations.forecasts import forecast
from observations.models import Observation
from reviews import guards
from reviews.policy import versions
from reviews.policy.rules import Charge
from tools.registry import tool_named


def record(calls: Sequence[Mapping[str, Any]], *, actor: Caller, agent_name: str = "") -> list[Observation]:
    """Judge and store calls, and return those whose idempotency key is new. Call it outside a transaction.

    Each call has the fields of `api.ObservedCall`. A person's calls are on their own behalf, and need the
    `agent_name` that policy sees, such as "mcp:files".
    """
    is_agent = isinstance(actor, Agent)
    rows = _not_yet_recorded([_observation(call, actor, agent_name) for call in calls])
    charges = _judge(rows, guards.over(actor) if is_agent else guards.NONE)
    with atomic():
        locks.advisory_lock("observations")
        rows = _not_yet_recorded(rows)  # The same batch may have arrived twice at once.
        Observation.objects.bulk_create(rows)
        for row in rows:
            if charge := charges.get(row):
                budgets.store(charge, row.called_at)
    return rows


def _observation(call: Mapping[str, Any], actor: Caller, agent_name: str) -> Observation:
    row = Observation(**call)
    row.called_at = min(row.called_at, row.created_at)  # The sender's clock may be fast.
    if isinstance(actor, Agent):
        row.agent, row.agent_name, row.sender = actor, actor.name, f"agent {actor.pk}"
    else:
        row.agent_name, row.sender, row.on_behalf_of = agent_name, f"person {actor.pk}", actor.username
    return row


def _not_yet_recorded(rows: list[Observation]) -> list[Observation]:
    """The rows have one sender."""
    keys = [row.idempotency_key for row in rows if row.idempotency_key]
    if not keys:
        return rows
    # The exclusion repeats the partial index's condition.
    earlier = Observation.objects.filter(sender=rows[0].sender, idempotency_key__in=keys)
    seen, new = set(earlier.exclude(idempotency_key="").values_list("idempotency_key", flat=True)), []
    for row in rows:
        if not row.idempotency_key or row.idempotency_key not in seen:
            seen.add(row.idempotency_key)
            new.append(row)
    return new


def _judge(rows: list[Observation], guard: guards.Guard) -> dict[Observation, Charge]:
    """Give each its forecast, and return what they would spend."""
    policy, ledger, charges = versions.current(), budgets.ObservedLedger(), {}
    tools = {name: tool_named(name) for name in {row.tool for row in rows}}
    for row in rows:
        tool = tools[row.tool]
        found = forecast(policy, row.as_call(), tool, ledger, guard)
        row.would, row.rule, row.rule_reason = found.would, found.rule, found.why
        row.approvers, row.rule_errors = found.approvers, found.errors or None
        row.policy_version, row.secret_fields = policy.version, tool and tool.secret_fields
        if found.charge:
            ledger.note(found.charge)
            charges[row] = found.charge
    return charges
