"""A parsed policy, which matches calls. Nothing here uses the database, so a draft is safe to try."""

import fnmatch
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import StrEnum
from typing import Any, NamedTuple, Protocol

from django.utils.functional import cached_property

from core import cel, exactjson, names

DEFAULT = "default"
# Shown as the rule's name when a guard denied the call, or it no longer fits its tool's schema.
MANIFEST, SCHEMA = "(manifest)", "(schema)"
NOT_EVALUATED = "could not be evaluated."


class Effect(StrEnum):
    ALLOW = "allow"
    DENY = "deny"
    REVIEW = "review"


class Route(NamedTuple):
    """Who must approve, and by when."""

    approvers: dict[str, int]
    timeout: timedelta
    on_timeout: str = "expire"
    escalate_to: dict[str, int] | None = None
    remind_every: timedelta | None = None
    bar_owner: bool = False
    hold_run: bool = False
    undo: timedelta | None = None
    urgent: bool = False
    decide_in_chat: bool = True
    requester_may_approve: bool = False

    def needing_a_person(self) -> "Route":
        return self._replace(on_timeout="expire") if self.on_timeout == "approve" else self


@dataclass(frozen=True)
class ProposedCall:
    tool: str
    agent: str
    arguments: dict[str, Any]
    on_behalf_of: str
    context: Any
    now: datetime
    facts: dict[str, Any] = field(default_factory=dict)
    lacks_facts: bool = False  # Its tool declares a fact that could not be fetched.

    @cached_property
    def bindings(self) -> cel.Bindings:
        named = {name: getattr(self, name) for name in ("tool", "agent", "on_behalf_of", "now", "facts")}
        return cel.Bindings(
            named | {"args": self.arguments, "context": {} if self.context is None else self.context}
        )

    @property
    def spellings(self) -> list["ProposedCall"]:
        """This call, and a copy with its names normalised if they only look like other names."""
        return [self, self._normalised] if self._normalised else [self]

    @cached_property
    def _normalised(self) -> "ProposedCall | None":
        """Never the call itself. In a reference cycle, its payload would outlive the request."""
        tool, agent = names.normalise(self.tool), names.normalise(self.agent)
        return None if (tool, agent) == (self.tool, self.agent) else replace(self, tool=tool, agent=agent)


class Charge(NamedTuple):
    account: str  # A budget, for one value of its `by`.
    amount: Decimal
    limit: Decimal
    per: timedelta
    rule: str
    former_account: str  # Format 1 did not normalise `by`, so earlier spending may be under this account.


class Ledger(Protocol):
    def fits(self, charge: Charge, now: datetime) -> bool: ...


@dataclass(frozen=True)
class Budget:
    name: str
    limit: Decimal
    per: timedelta
    sum: cel.Expression | None
    by: cel.Expression | None

    def charge_for(self, call: ProposedCall, rule: str) -> Charge:
        amount = self.sum.value(call.bindings) if self.sum else 1
        if type(amount) not in (int, float) or not 0 <= amount < float("inf"):
            raise cel.CelError("Its amount is negative, or not a number.")
        key = self.by.value(call.bindings) if self.by else ""
        if not isinstance(key, str | int | float):
            raise cel.CelError('Its "by" is not text or a number.')
        # 7, 7.0 and "7" are one customer, or each spelling would get a budget of its own.
        key = str(int(key) if isinstance(key, float) and key.is_integer() else key)
        account = exactjson.digest([self.name, names.normalise(key).casefold()])
        former = exactjson.digest([self.name, key.strip().casefold()])
        return Charge(account, Decimal(repr(amount)), self.limit, self.per, rule, former)


@dataclass(frozen=True)
class Rule:
    name: str
    effect: Effect
    route: Route
    tools: Sequence[str] | None = None
    agents: Sequence[str] | None = None
    when: cel.Expression | None = None
    reason: str = ""
    budget: Budget | None = None
    sample: float = 0
    expires: date | None = None
    review_result: bool = False

    @cached_property
    def _patterns(self) -> list[re.Pattern[str]]:
        return [self._pattern(globs or ["*"]) for globs in (self.tools, self.agents)]

    def _pattern(self, globs: Sequence[str]) -> re.Pattern[str]:
        look_alikes = [] if self.effect == Effect.ALLOW else map(names.normalise, globs)
        return re.compile("|".join(map(fnmatch.translate, dict.fromkeys([*globs, *look_alikes]))))

    def covers_tool(self, tool: str) -> bool:
        return bool(self._patterns[0].match(tool))

    def covers_agent(self, agent: str) -> bool:
        return bool(self._patterns[1].match(agent))

    def covers(self, call: ProposedCall) -> bool:
        is_current = self.expires is None or call.now.date() < self.expires
        return is_current and self.covers_tool(call.tool) and self.covers_agent(call.agent)

    def applies_to(self, call: ProposedCall) -> bool:
        """A look-alike name matches deny and review rules, but gains nothing from an allow rule."""
        if self.effect != Effect.ALLOW:
            return any(map(self._matches, call.spellings))
        # The server runs the tool that the name looks like, so the rule must allow that tool too.
        plain = call.spellings[-1].tool
        is_exact = plain == call.tool or call.tool in (self.tools or [])
        return self._matches(call) and (is_exact or self._matches(replace(call, tool=plain)))

    def missing_facts(self, call: ProposedCall) -> list[str]:
        """The facts that it reads, and that this call does not have."""
        expressions = [self.when, *([self.budget.sum, self.budget.by] if self.budget else [])]
        return sorted({name for each in expressions if each for name in each.facts} - call.facts.keys())

    def _matches(self, call: ProposedCall) -> bool:
        return self.covers(call) and (not self.when or self.when.holds(call.bindings))


class Match(NamedTuple):
    rule: Rule
    passed_over: list[str]  # Why earlier rules were skipped: an error, a missing fact or a full budget.
    error: str = ""
    charge: Charge | None = None
    lacks_facts: bool = False  # A fact is missing, so only a person can approve the call.

    @property
    def effect(self) -> Effect:
        return Effect.REVIEW if self.lacks_facts and self.rule.effect == Effect.ALLOW else self.rule.effect

    @property
    def why(self) -> str:
        rule = self.rule
        if self.error:
            said = f'The rule "{rule.name}" could not be evaluated, so it applies. {self.error}'
        elif rule.name == DEFAULT:
            said = "No rule matched, so the default applies."
        else:
            said = f'The rule "{rule.name}" matched' + (
                f": {rule.when.source}." if rule.when else " this call."
            )
        return " ".join(filter(None, [*self.passed_over[:3], said, rule.reason]))


def _missing(fact: str) -> str:
    return f'The fact "{fact}" is missing.'


@dataclass(frozen=True)
class Policy:
    rules: list[Rule]
    default: Rule
    remember_rejections: timedelta
    grant_lifetime: timedelta
    rejection_reasons: list[str]
    tests: list[dict[str, Any]] = field(default_factory=list)
    version: int = 0

    def match(self, call: ProposedCall, ledger: Ledger | None) -> Match:
        """Find the first rule that matches. Without a ledger, allow rules are skipped."""
        passed_over: list[str] = []
        lacks_facts = call.lacks_facts
        undecided: Match | None = None  # A review rule that needs a missing fact. A deny can overrule it.
        for rule in self.rules:
            is_allow = rule.effect == Effect.ALLOW
            if is_allow and not ledger:
                continue
            try:
                if not rule.applies_to(call):
                    continue
                charge = rule.budget.charge_for(call, rule.name) if rule.budget else None
            except cel.CelError as error:
                # An error must never be what lets a call through.
                missing = rule.missing_facts(call)
                why = _missing(missing[0]) if missing else str(error)
                lacks_facts = lacks_facts or bool(missing and not is_allow)
                found = Match(rule, list(passed_over), why, lacks_facts=lacks_facts)
                if missing and rule.effect == Effect.REVIEW:
                    undecided = undecided or found
                elif missing or is_allow:
                    passed_over.append(f'The rule "{rule.name}" {NOT_EVALUATED} {why}')
                else:
                    return found if rule.effect == Effect.DENY else undecided or found
                continue
            if charge and ledger and not ledger.fits(charge, call.now):
                passed_over.append(f'The budget of the rule "{rule.name}" has no room for this.')
                continue
            found = Match(rule, passed_over, charge=None if lacks_facts else charge, lacks_facts=lacks_facts)
            return found if rule.effect == Effect.DENY else undecided or found
        return undecided or Match(self.default, passed_over, lacks_facts=lacks_facts)

    def route_instead(self, call: ProposedCall) -> Rule:
        """Return the review rule for a call that an allow rule matched, but that needs a person anyway."""
        reviewing = [rule for rule in self.rules if rule.effect == Effect.REVIEW]
        return replace(self, rules=reviewing).match(call, None).rule

    @cached_property
    def reviews_results(self) -> bool:
        return any(rule.review_result for rule in self.rules)

    def rule_on_result(self, call: ProposedCall, *, is_allowed: bool) -> Rule | None:
        """The rule whose `review_result` applies to this call, if any.

        It still applies if the rule had an error, or had no budget left and so sent the call to a person.
        """
        for rule in self.rules:
            try:
                if not rule.applies_to(call):
                    continue
            except cel.CelError:
                if not rule.review_result:
                    continue
            if rule.review_result:
                return rule
            # An allow rule with a budget may have been passed over for a later one.
            if rule.effect != Effect.ALLOW or (is_allowed and not rule.budget):
                return None
        return None

    def has_rule_for(self, call: ProposedCall) -> bool:
        return any(rule.covers_tool(each.tool) for each in call.spellings for rule in self.rules)

    def governs_step(self, call: ProposedCall, match: Match) -> bool:
        """Whether policy applies to a step of a workflow that is not from the marketplace.

        A rule that matches always applies. The default applies only if some rule names the step's tool, or if
        an allow rule with no `tools` covers its agent.
        """
        return match.rule.name != DEFAULT or any(
            any(rule.covers_tool(each.tool) for each in call.spellings)
            if rule.tools
            else rule.effect == Effect.ALLOW and rule.covers_agent(call.agent)
            for rule in self.rules
        )

    def named(self, name: str) -> Rule | None:
        return next((rule for rule in self.every_rule() if rule.name == name), None)

    def every_rule(self) -> Iterator[Rule]:
        yield from self.rules
        yield self.default
