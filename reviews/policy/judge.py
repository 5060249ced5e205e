"""Judging one call.

The order is its manifest, its schema, the first matching rule, and then earlier reviews.
"""

import random
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

from django.conf import settings
from django.utils import timezone

from core import exactjson, schemas
from core.errors import Invalid
from reviews.guards import Guard
from reviews.models import Review
from reviews.policy import precedent, versions
from reviews.policy.budgets import PastLedger, StoredLedger
from reviews.policy.rules import MANIFEST, NOT_EVALUATED, Effect, Ledger, Match, Policy, ProposedCall, Route
from tools import registry, secrets
from tools.models import Tool

ALWAYS = "This tool or step always needs a person."
FACT_MISSING = "A fact is missing, so only a person can approve it."
# Stands for an error that can quote a fact. Those who may read facts get `Review.private_error` in its place.
ERROR_WITHHELD = "The error is withheld, since it can quote a fact."


class Verdict(NamedTuple):
    effect: Effect
    route: Route
    rule: str = ""
    why: str = ""
    error: str = ""
    earlier: Review | None = None
    allow_rule: str = ""  # The allow rule that matched, even if a person must review the call anyway.
    is_remembered: bool = False
    can_be_granted: bool = False
    allows_self_approval: bool = False
    policy_version: int = 0
    passed_over: bool = False
    private_error: str | None = None
    lacks_facts: bool = False

    def explain_on(self, review: Review, *, prefix: str = "") -> None:
        review.rule_reason, review.rule_error = prefix + self.why, self.error
        review.private_error = self.private_error


class Judge(Protocol):
    """`judge_new`, `judge_edit` or `judge_again`. None means that policy does not apply to this step."""

    def __call__(
        self, review: Review, tool: Tool | None, *, needs_person: bool = False
    ) -> Verdict | None: ...


def judging_digest(tool: str) -> str:
    """Hash the policy version and the tool's settings. When it changes, open calls are judged again."""
    return _digest_of(versions.current().version, *registry.terms_of(tool))


@lru_cache(maxsize=1024)
def _digest_of(*terms: object) -> str:
    return exactjson.digest(list(terms))


def judge_new(
    review: Review, tool: Tool | None, *, guard: Guard, needs_person: bool = False
) -> Verdict | None:
    """Judge a review that is not saved yet. Call it in the transaction that will save it."""
    if objection := guard.objection(review.tool, review.arguments):
        return Verdict(Effect.DENY, Route({}, settings.SECONDKEY_REVIEW_TIMEOUT), MANIFEST, objection)
    check_schema(review.arguments, tool and tool.schema)
    precedent.identify(review, tool)
    policy, call, ledger = versions.current(), call_of(review, review.created_at), StoredLedger()
    if _needs_a_rule(review) and not policy.has_rule_for(call):
        return None
    earlier = precedent.find(review, tool, policy.remember_rejections)
    match = _match(policy, review, call, ledger)
    if match is None:
        return None
    if earlier and earlier.is_same_call and match.rule.effect != Effect.DENY:
        return _verdict(policy, call, match)._replace(
            effect=Effect.DENY, why=earlier.why, earlier=earlier.review, is_remembered=True
        )
    objection = earlier.why if earlier else _why_always_reviewed(tool, needs_person) or _why_sampled(match)
    verdict = _verdict(policy, call, match, objection)
    if verdict.effect == Effect.ALLOW and match.charge:
        ledger.spend(match.charge, call.now)
    if earlier and verdict.effect == Effect.REVIEW:
        return verdict._replace(earlier=earlier.review)
    return verdict


def judge_edit(review: Review, tool: Tool | None, *, needs_person: bool = False) -> Verdict | None:
    check_schema(review.arguments, tool and tool.schema)
    review.identity = precedent.identity_of(review, tool)
    policy, call, ledger = versions.current(), call_of(review, timezone.now()), StoredLedger()
    match = _match(policy, review, call, ledger)
    if match is None:
        return None
    # An edit that matches an allow rule uses its budget, as a proposal would.
    if match.charge and not (tool and tool.requires_approval):
        ledger.spend(match.charge, call.now)
    return _verdict(policy, call, match, _why_always_reviewed(tool, needs_person))


def judge_again(review: Review, tool: Tool | None, *, needs_person: bool = False) -> Verdict | None:
    """Judge an open call under the current policy and tool.

    Its original time, budget charge, sample draw and precedents still apply.
    """
    check_schema(review.arguments, tool and tool.schema)
    is_allowed = review.decided_by_kind == "rule"
    policy, call = versions.current(), call_of(review, review.created_at)
    match = _match(policy, review, call, PastLedger(review.allow_rule, needs_a_charge=is_allowed))
    if match is None:
        return None
    objection = _why_always_reviewed(tool, needs_person)
    # A review that only a step's own gate asked for has no rule, and its allow rule did not give way.
    gave_way = review.allow_rule and review.rule and not (is_allowed or review.was_edited)
    if match.rule.effect == Effect.ALLOW and gave_way:
        objection = objection or "It was sent to a person when it was proposed."
    return _verdict(policy, call, match, objection)


def may_need_facts(review: Review, tool: Tool | None) -> bool:
    """Whether its tool has facts, and policy can apply to it."""
    if not (tool and tool.facts):
        return False
    return not _needs_a_rule(review) or versions.current().has_rule_for(call_of(review, review.created_at))


def result_route(review: Review) -> dict[str, Any] | None:
    """Who must release this call's result under the current policy, in the form that a review stores."""
    policy = versions.current()
    if not policy.reviews_results:
        return None
    is_allowed = review.decided_by_kind == "rule"
    rule = policy.rule_on_result(call_of(review, review.created_at), is_allowed=is_allowed)
    if rule is None:
        return None
    seconds = int(rule.route.timeout.total_seconds())
    return {"rule": rule.name, "approvers": rule.route.approvers, "seconds": seconds}


def route_question(review: Review) -> Verdict:
    """Choose who answers a question: the first review rule that names its tool, or else the default."""
    policy = versions.current()
    naming = replace(
        policy, rules=[rule for rule in policy.rules if rule.tools and rule.effect == Effect.REVIEW]
    )
    match = naming.match(call_of(review, review.created_at), None)
    route = match.rule.route.needing_a_person()._replace(undo=None)
    return Verdict(
        Effect.REVIEW, route, match.rule.name, match.why, match.error, policy_version=policy.version
    )


def check_schema(arguments: dict[str, object], schema: object) -> None:
    if schema and (faults := schemas.faults(arguments, schema)):
        raise Invalid.listing([fault.under("arguments") for fault in faults], code="invalid_arguments")


def _needs_a_rule(review: Review) -> bool:
    return review.traits.needs_a_rule and not review.confined


def call_of(review: Review, now: datetime) -> ProposedCall:
    said = (review.tool, review.agent_name, review.arguments, review.on_behalf_of, review.context)
    return ProposedCall(*said, now, review.facts or {}, lacks_facts=bool(review.fact_errors))


def _match(policy: Policy, review: Review, call: ProposedCall, ledger: Ledger) -> Match | None:
    match = policy.match(call, ledger)
    if _needs_a_rule(review) and not policy.governs_step(call, match):
        if not match.lacks_facts:
            return None
        # With the fact, a rule might have applied.
        match = match._replace(rule=replace(match.rule, effect=Effect.REVIEW))
    if not (match.passed_over or match.error):
        return match
    # CEL's errors can quote a value.
    passed_over, error = secrets.scrubbed([match.passed_over, match.error], review.secrets)
    return match._replace(passed_over=passed_over, error=error)


def _verdict(policy: Policy, call: ProposedCall, match: Match, objection: str = "") -> Verdict:
    """Build the verdict. An `objection` is a reason why a person must decide, whatever the rule says."""
    rule, private_error = match.rule, None
    if call.facts:
        match, private_error = _without_errors(match)
    if match.lacks_facts and not match.error:
        objection = f"{FACT_MISSING} {objection}".strip()
    verdict = Verdict(
        rule.effect,
        rule.route,
        rule.name,
        match.why,
        match.error,
        allow_rule=rule.name if rule.effect == Effect.ALLOW else "",
        policy_version=policy.version,
        passed_over=bool(match.passed_over),
        private_error=private_error,
        lacks_facts=match.lacks_facts,
    )
    if rule.effect == Effect.DENY or not (objection or match.error):
        return verdict._replace(can_be_granted=rule.effect == Effect.REVIEW)
    if rule.effect == Effect.ALLOW:
        instead = policy.route_instead(call)
        why = f'The rule "{rule.name}" would allow this, but it comes to a person.'
        verdict = verdict._replace(effect=Effect.REVIEW, route=instead.route, rule=instead.name, why=why)
    return verdict._replace(route=verdict.route.needing_a_person(), why=f"{verdict.why} {objection}".strip())


def _without_errors(match: Match) -> tuple[Match, str | None]:
    """CEL's errors can quote a fact, and the agent reads `why`. Return them apart, a line for each."""
    passed_over, errors = [], []
    for sentence in match.passed_over[:3]:
        start, found, error = sentence.partition(f'" {NOT_EVALUATED} ')
        passed_over.append(start + found + ERROR_WITHHELD if found else sentence)
        errors += [error] if found else []
    errors += [match.error] if match.error else []
    public = match._replace(passed_over=passed_over, error=match.error and ERROR_WITHHELD)
    return public, "\n".join(errors) or None


def _why_always_reviewed(tool: Tool | None, needs_person: bool) -> str:
    return ALWAYS if needs_person or (tool and tool.requires_approval) else ""


def _why_sampled(match: Match) -> str:
    share = match.rule.sample
    is_drawn = share and random.SystemRandom().random() < share
    return f"It is one of the {share:.0%} that are checked anyway." if is_drawn else ""
