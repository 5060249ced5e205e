"""Trying a draft policy on past calls."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from uuid import UUID

from reviews.models import Review, State
from reviews.models.traits import BY_KIND, kinds_where
from reviews.policy.budgets import MemoryLedger
from reviews.policy.rules import MANIFEST, SCHEMA, Effect, Policy, ProposedCall
from tools.models import Tool

MAX_EXAMPLES = 20
BATCH = 500
ROWS_IN_MEMORY = 16  # Each can be as large as a request.
CALL = ["tool", "agent_name", "arguments", "original_arguments", "on_behalf_of", "context", "created_at"]
FATE = ["pk", "kind", "confined", "summary", "state", "was_edited", "decided_by_kind"]

# What happened then, and what the draft would do: the words for it, and whether it is a risk.
FINDINGS = {
    ("rejected", Effect.ALLOW): ("would have allowed {} that people rejected", True),
    ("edited", Effect.ALLOW): ("would have allowed {} that people changed before approving", True),
    ("denied", Effect.ALLOW): ("would have allowed {} that policy denied", True),
    ("approved", Effect.DENY): ("would have denied {} that people approved", False),
    ("allowed", Effect.DENY): ("would have denied {} that policy allowed", False),
    ("allowed", Effect.REVIEW): ("would have asked people about {} that policy allowed", False),
    ("denied", Effect.REVIEW): ("would have asked people about {} that policy denied", False),
}


class Example(NamedTuple):
    id: UUID
    summary: str
    rule: str


@dataclass
class Finding:
    wording: str
    is_risky: bool
    count: int = 0
    examples: list[Example] = field(default_factory=list)

    def __str__(self) -> str:
        return self.wording.format(f"these {self.count:,}" if self.count > 1 else "1")

    @property
    def left_out(self) -> int:
        return self.count - len(self.examples)


@dataclass
class Report:
    total: int
    is_partial: bool
    saved: int
    findings: list[Finding]

    @property
    def headline(self) -> str:
        risks = [str(finding) for finding in self.findings if finding.is_risky]
        saves = f"saves {self.saved:,} review{'' if self.saved == 1 else 's'}"
        return "; ".join([saves, *(risks or ["would have allowed none that people rejected"])])


def replay(
    policy: Policy, *, last: int | None = None, progress: Callable[[int, int], None] | None = None
) -> Report:
    """Run past calls through the draft's rules and budgets, in time order.

    Grants and earlier rejections are ignored.
    """
    calls = (
        Review.objects.filter(kind__in=kinds_where(lambda kind: kind.is_call), purged_at=None)
        .exclude(decided_by_kind="memory")
        .exclude(rule__in=[MANIFEST, SCHEMA])
    )
    times = calls.order_by("-created_at").values_list("created_at", flat=True)
    cut = list(times[last : last + 1]) if last else []
    calls = calls.filter(created_at__gt=cut[0]) if cut else calls
    total, saved, ledger = calls.count(), 0, MemoryLedger()
    always_asked = set(Tool.objects.filter(requires_approval=True).values_list("name", flat=True))
    findings = {key: Finding(*about) for key, about in FINDINGS.items()}
    rows: Any = calls.order_by("created_at").values_list(*CALL, *FATE, named=True)
    for done, row in enumerate(rows.iterator(ROWS_IN_MEMORY), start=1):
        arguments = row.original_arguments if row.was_edited else row.arguments
        call = ProposedCall(
            row.tool, row.agent_name, arguments, row.on_behalf_of, row.context, row.created_at
        )
        match = policy.match(call, ledger)
        effect, fate = match.rule.effect, _fate(row)
        if effect == Effect.ALLOW and row.tool in always_asked:
            effect = Effect.REVIEW
        elif match.charge:
            ledger.spend(match.charge, call.now)
        if not BY_KIND[row.kind].needs_a_rule or row.confined or policy.governs_step(call, match):
            saved += effect != Effect.REVIEW and fate not in ("allowed", "denied", "granted")
            if finding := findings.get((fate, effect)):
                finding.count += 1
                if len(finding.examples) < MAX_EXAMPLES:
                    finding.examples.append(Example(row.pk, row.summary, match.rule.name))
        if progress and (done % BATCH == 0 or done == total):
            progress(done, total)
    return Report(total, bool(cut), saved, [finding for finding in findings.values() if finding.count])


def _fate(row: Any) -> str:
    if row.decided_by_kind == "rule":
        return "allowed" if row.state == State.APPROVED else "denied"
    if row.decided_by_kind == "grant":
        return "granted"
    if row.state == State.APPROVED and row.decided_by_kind == "person":
        return "edited" if row.was_edited else "approved"
    return "rejected" if row.state == State.REJECTED else "undecided"
