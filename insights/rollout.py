"""What enforcing would mean: the observed calls, judged again under today's policy and tools."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import accumulate
from typing import Any, NamedTuple

from django.db.models import Count, Max, Min
from django.utils import timezone

from accounts import directory
from core import documents
from core.db.transactions import memo_scope
from core.display import one_line
from insights.drafted_schemas import Draft
from observations import masking
from observations.forecasts import Forecast, forecast
from observations.models import Observation, ObservationQuerySet
from reviews import guards
from reviews.policy import versions
from reviews.policy.budgets import MemoryLedger
from reviews.policy.rules import Effect
from tools import secrets
from tools.models import Tool
from tools.registry import tool_named

# A request must not hold a thread for long.
LAST_CALLS, LAST_BYTES = 5000, 20 * 2**20
MOST_TOOLS = 100
ROWS_IN_MEMORY = 16  # Each can be as large as a request.


@dataclass
class ToolSeen:
    name: str
    calls: int
    last_at: datetime
    registered: Tool | None
    would: Counter[str] = field(default_factory=Counter)
    draft: Draft = field(default_factory=Draft)

    @property
    def as_yaml(self) -> str:
        return documents.to_yaml({"tools": [{"name": self.name, "schema": self.draft.schema()}]})


@dataclass
class Trouble:
    """The calls to one tool that one rule would deny, or on which it could not be evaluated."""

    rule: str
    tool: str
    example: str
    calls: int = 0


class Load(NamedTuple):
    role: str
    a_day: float


@dataclass
class Rollout:
    total: int
    days: float  # From the first call to the last, and at least 1.
    tools: dict[str, ToolSeen]
    tools_left_out: int
    would: Counter[str] = field(default_factory=Counter)
    reviews: float = 0  # With the expected share of sampled calls.
    by_role: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    denials: dict[tuple[str, str], Trouble] = field(default_factory=dict)
    errors: dict[tuple[str, str], Trouble] = field(default_factory=dict)

    @property
    def judged(self) -> int:
        return self.would.total()

    @property
    def reviews_a_day(self) -> float:
        return self._a_day(self.reviews)

    @property
    def loads(self) -> list[Load]:
        loads = (Load(role, self._a_day(count)) for role, count in self.by_role.items())
        return sorted(loads, key=lambda load: -load.a_day)

    def _a_day(self, count: float) -> float:
        return count * self.total / self.judged / self.days if count else 0


@memo_scope()  # The configuration is then looked up once, and not for each call.
def rollout(days: int) -> Rollout:
    observed = Observation.objects.filter(called_at__gte=timezone.now() - timedelta(days=days))
    report, policy, ledger = _overview(observed), versions.current(), MemoryLedger()
    guard_of = {agent.pk: guards.over(agent) for agent in directory.agents().values()}
    for observation in _latest(observed).iterator(ROWS_IN_MEMORY):
        call, guard = observation.as_call(), guard_of.get(observation.agent_id or 0, guards.NONE)
        found = forecast(policy, call, tool_named(observation.tool), ledger, guard)
        if found.charge:
            ledger.spend(found.charge, call.now)
        if found.would == Effect.REVIEW:
            _count_review(report, found.approvers, 1)
        elif found.sample:
            _count_review(report, policy.route_instead(call).route.approvers, found.sample)
        _count_call(report, observation, found)
    return report


def _overview(observed: ObservationQuerySet) -> Rollout:
    whole: dict[str, Any] = observed.aggregate(
        total=Count("pk"), tools=Count("tool", distinct=True), first=Min("called_at"), last=Max("called_at")
    )
    by_tool = observed.values_list("tool").annotate(calls=Count("pk"), last=Max("called_at"))
    busiest = by_tool.order_by("-calls", "tool")[:MOST_TOOLS]
    tools = {name: ToolSeen(name, calls, last, tool_named(name)) for name, calls, last in busiest}
    days = (whole["last"] - whole["first"]) / timedelta(days=1) if whole["total"] else 0
    return Rollout(whole["total"], max(days, 1), tools, whole["tools"] - len(tools))


def _latest(observed: ObservationQuerySet) -> ObservationQuerySet:
    """As many as a page can judge, oldest first."""
    order = ("called_at", "created_at", "pk")
    newest = observed.order_by(*order).reverse()
    sizes = newest.with_size().values_list("size", flat=True)[:LAST_CALLS]  # type: ignore[misc]
    room = max(sum(total <= LAST_BYTES for total in accumulate(sizes)), 1)
    return observed.filter(pk__in=newest.values("pk")[:room]).order_by(*order)


def _count_review(report: Rollout, approvers: dict[str, int], share: float) -> None:
    report.reviews += share
    for role in approvers:
        report.by_role[role] += share


def _count_call(report: Rollout, observation: Observation, found: Forecast) -> None:
    report.would[found.would.value] += 1
    if seen := report.tools.get(observation.tool):
        seen.would[found.would.value] += 1
        seen.draft.add(observation.arguments, masking.secret_fields(observation))
    if found.would == Effect.DENY:
        _count_trouble(report.denials, observation, found.rule, found.why)
    for rule, error in found.errors.items():
        _count_trouble(report.errors, observation, rule, error)


def _count_trouble(
    troubles: dict[tuple[str, str], Trouble], observation: Observation, rule: str, why: str
) -> None:
    if (key := (rule, observation.tool)) not in troubles:
        example = one_line(
            secrets.scrubbed(why, masking.secrets_of(observation)), 300
        )  # It can quote a value.
        troubles[key] = Trouble(rule, observation.tool, example)
    troubles[key].calls += 1
