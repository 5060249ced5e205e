"""Trying a draft policy on past calls."""

import heapq
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import QuerySet

from core import exactjson
from core.display import one_line
from observations import masking
from observations.models import Observation
from reviews import rows
from reviews.models import PolicyVersion, Review, State
from reviews.models.traits import kinds_where
from reviews.policy import trial, versions
from reviews.policy.budgets import MemoryLedger
from reviews.policy.rules import MANIFEST, SCHEMA, Effect, Match, Policy, ProposedCall, Rule
from tools import secrets
from tools.models import Tool

MAX_EXAMPLES = 20
BATCH = 500
ROWS_IN_MEMORY = 16  # Each can be as large as a request.
CALL = ["tool", "agent_name", "arguments", "original_arguments", "on_behalf_of", "context", "created_at"]
FACTS = ["facts", "original_facts", "fact_sources"]
FATE = ["kind", "confined", "summary", "state", "was_edited", "decided_by_kind"]
ROUTE = ["rule", "escalated", "secret_fields", "run_secrets"]

# What happened then, and what the draft would do: the words for it, and whether it is a risk.
FINDINGS = {
    ("rejected", Effect.ALLOW): ("would have allowed {} that people rejected", True),
    ("edited", Effect.ALLOW): ("would have allowed {} that people changed before approving", True),
    ("denied", Effect.ALLOW): ("would have allowed {} that policy denied", True),
    ("approved", Effect.DENY): ("would have denied {} that people approved", False),
    ("allowed", Effect.DENY): ("would have denied {} that policy allowed", False),
    ("allowed", Effect.REVIEW): ("would have asked people about {} that policy allowed", False),
    ("denied", Effect.REVIEW): ("would have asked people about {} that policy denied", False),
    ("observed", Effect.DENY): ("would have denied {} that ran without asking", False),
    ("observed", Effect.REVIEW): ("would have asked people about {} that ran without asking", False),
}


class Example(NamedTuple):
    id: UUID | None  # Of its review. An observation has no page.
    summary: str
    rule: str

    @classmethod
    def of(cls, past: Review | Observation, rule: Rule) -> "Example":
        if isinstance(past, Review):
            return cls(past.pk, past.summary, rule.name)
        arguments = exactjson.dumps(masking.for_people(past).arguments)
        return cls(None, one_line(f"{past}: {arguments}", 200), rule.name)


@dataclass
class Finding:
    wording: str
    is_risky: bool
    is_prominent: bool = False  # Shown unfolded, as a risk is.
    count: int = 0
    examples: list[Example] = field(default_factory=list)

    def __str__(self) -> str:
        return self.wording.replace("{}", f"these {self.count:,}" if self.count > 1 else "1", 1)

    def add(self, past: Review | Observation, rule: Rule) -> None:
        self.count += 1
        if len(self.examples) < MAX_EXAMPLES:
            self.examples.append(Example.of(past, rule))

    @property
    def left_out(self) -> int:
        return self.count - len(self.examples)


@dataclass
class Report:
    total: int
    is_partial: bool
    saved: int
    findings: list[Finding]
    errors: int  # Calls for which some rule could not be evaluated.
    moved: int  # Calls that still need people, but other people.

    @property
    def headline(self) -> str:
        risks = [str(finding) for finding in self.findings if finding.is_risky]
        saves = f"saves {self.saved:,} review{'' if self.saved == 1 else 's'}"
        moves = [f"sends {_calls(self.moved)} to other approvers"] if self.moved else []
        errors = [f"meets evaluation errors on {_calls(self.errors)}"] if self.errors else []
        return "; ".join(
            [saves, *(risks or ["would have allowed none that people rejected"]), *moves, *errors]
        )


def _calls(count: int) -> str:
    return f"{count:,} call{'' if count == 1 else 's'}"


def replay(
    policy: Policy, *, last: int | None = None, progress: Callable[[int, int], None] | None = None
) -> Report:
    """Run past calls, proposed or observed, through the draft's rules and budgets, in time order.

    Grants and earlier rejections are ignored.
    """
    calls = (
        rows.with_seats()
        .filter(kind__in=kinds_where(lambda kind: kind.is_call), purged_at=None)
        .exclude(decided_by_kind="memory")
        .exclude(rule__in=[MANIFEST, SCHEMA])
    )
    observed = Observation.objects.all()
    cut = _cut(last, created_at=calls, called_at=observed) if last else None
    if cut:
        calls, observed = calls.filter(created_at__gt=cut), observed.filter(called_at__gt=cut)
    total, tally = calls.count() + observed.count(), _Tally(policy)
    in_order = heapq.merge(
        calls.order_by("created_at").only(*CALL, *FACTS, *FATE, *ROUTE).iterator(ROWS_IN_MEMORY),
        observed.order_by("called_at").iterator(ROWS_IN_MEMORY),
        key=lambda past: past.called_at if isinstance(past, Observation) else past.created_at,
    )
    for done, past in enumerate(in_order, start=1):
        if isinstance(past, Observation):
            tally.add_observed(past)
        else:
            tally.add(past)
        if progress and (done % BATCH == 0 or done == total):
            progress(done, total)
    findings = [*tally.effects.values(), *tally.moves.values(), *tally.errors.values()]
    moved = sum(finding.count for finding in tally.moves.values())
    return Report(
        total, bool(cut), tally.saved, [each for each in findings if each.count], tally.failed, moved
    )


def _cut(last: int, **by_time: QuerySet[Any]) -> datetime | None:
    """The time of the newest call that is not among the `last`."""
    newest = [
        rows.order_by(f"-{time}").values_list(time, flat=True)[: last + 1] for time, rows in by_time.items()
    ]
    return next(islice(heapq.merge(*newest, reverse=True), last, None), None)


class _Tally:
    def __init__(self, policy: Policy) -> None:
        self.policy, self.ledger = policy, MemoryLedger()
        self.always_asked = set(Tool.objects.filter(requires_approval=True).values_list("name", flat=True))
        self.versions = list(PolicyVersion.objects.order_by("number").values_list("created_at", "pk"))
        self.saved = self.failed = 0
        self.effects = {key: Finding(*about) for key, about in FINDINGS.items()}
        self.moves: dict[tuple[str, str], Finding] = {}
        self.errors: dict[str, Finding] = {}

    def add(self, review: Review) -> None:
        call = ProposedCall(
            review.tool,
            review.agent_name,
            review.proposed_arguments,
            review.on_behalf_of,
            review.context,
            review.created_at,
            review.proposed_facts,
            lacks_facts=any(name not in review.proposed_facts for name in review.fact_sources or {}),
        )
        (match, rule, effect), fate = self._judge(review, call), _fate(review)
        if review.traits.needs_a_rule and not review.confined and not self.policy.governs_step(call, match):
            return
        was_asked = fate not in ("allowed", "denied", "granted")
        self.saved += was_asked and effect != Effect.REVIEW
        if finding := self.effects.get((fate, effect)):
            finding.add(review, match.rule)
        if was_asked and effect == Effect.REVIEW:
            self._count_move(review, self._approvers_then(review, call), rule)

    def add_observed(self, observation: Observation) -> None:
        _, rule, effect = self._judge(observation, observation.as_call())
        if finding := self.effects.get(("observed", effect)):
            finding.add(observation, rule)

    def _judge(self, past: Review | Observation, call: ProposedCall) -> tuple[Match, Rule, Effect]:
        match = self.policy.match(call, self.ledger)
        self._count_errors(past, call, match)
        if match.rule.effect == Effect.ALLOW and (match.lacks_facts or call.tool in self.always_asked):
            return match, self.policy.route_instead(call), Effect.REVIEW
        if match.charge:
            self.ledger.spend(match.charge, call.now)
        return match, match.rule, match.rule.effect

    def _count_errors(self, past: Review | Observation, call: ProposedCall, match: Match) -> None:
        errors = list(trial.errors_before(self.policy, call, match))
        self.failed += bool(errors)
        for rule, error in errors:
            if rule.name not in self.errors:
                first = one_line(secrets.scrubbed(error, _secrets_in(past)), 300)  # It can quote a value.
                wording = (
                    f'fails on {{}}, where the rule "{rule.name}" cannot be evaluated ({first.rstrip(".")})'
                )
                self.errors[rule.name] = Finding(wording, is_risky=False, is_prominent=True)
            self.errors[rule.name].add(past, rule)

    def _count_move(self, review: Review, before: dict[str, int], rule: Rule) -> None:
        after = rule.route.approvers
        if before != after:
            key = _in_words(before), _in_words(after)
            is_weaker = any(after.get(role, 0) < count for role, count in before.items())
            wording = f"would have sent {{}} to {key[1]} instead of {key[0]}"
            self.moves.setdefault(key, Finding(wording, is_risky=False, is_prominent=is_weaker)).add(
                review, rule
            )

    def _approvers_then(self, review: Review, call: ProposedCall) -> dict[str, int]:
        """Whom policy asked about the call as it was proposed."""
        if not (review.was_edited or review.escalated or review.traits.needs_a_rule):
            return review.approvers
        if not review.rule:
            return {}
        # An edit, an escalation or a step's own gate has added seats that its rule did not ask for.
        count = bisect_right(self.versions, review.created_at, key=lambda version: version[0])
        return (
            versions.as_saved(self.versions[count - 1][1] if count else None)
            .route_instead(call)
            .route.approvers
        )


def _secrets_in(past: Review | Observation) -> set[str]:
    if isinstance(past, Observation):
        return masking.secrets_of(past)
    return past.secrets | secrets.values_in({"facts": past.proposed_facts}, past.secret_fields or [])


def _in_words(approvers: dict[str, int]) -> str:
    return (
        " and ".join(f"{count} of {role}" for role, count in sorted(approvers.items()))
        or "only its step's gate"
    )


def _fate(row: Review) -> str:
    if row.decided_by_kind == "rule":
        return "allowed" if row.state == State.APPROVED else "denied"
    if row.decided_by_kind == "grant":
        return "granted"
    if row.state == State.APPROVED and row.decided_by_kind == "person":
        return "edited" if row.was_edited else "approved"
    return "rejected" if row.state == State.REJECTED else "undecided"
