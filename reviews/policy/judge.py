"""Judging one call: its manifest, its schema, the first matching rule, then what earlier reviews say."""

import random
from dataclasses import replace
from typing import NamedTuple

from django.conf import settings
from django.utils import timezone

from core import exactjson, schemas
from core.errors import Invalid
from reviews.guards import Guard
from reviews.models import Kind, Review
from reviews.policy import precedent, versions
from reviews.policy.budgets import StoredLedger
from reviews.policy.rules import MANIFEST, Call, Effect, Match, Policy, Route
from tools import secrets
from tools.models import Tool


class Verdict(NamedTuple):
    effect: Effect
    route: Route
    rule: str = ""
    why: str = ""
    error: str = ""
    earlier: Review | None = None
    is_remembered: bool = False
    is_instead_of_allow: bool = False
    can_be_granted: bool = False
    policy_version: int = 0
    passed_over: bool = False


def judge(review: Review, tool: Tool | None, guard: Guard, *, needs_person: bool = False) -> Verdict | None:
    """For an unsaved review, in its transaction. None means that policy has no word on a workflow's step."""
    review.confined = guard.confines
    if objection := guard.objection(review.tool, review.arguments):
        return Verdict(Effect.DENY, Route({}, settings.SECONDKEY_REVIEW_TIMEOUT), MANIFEST, objection)
    check_schema(review.arguments, tool and tool.schema)
    review.fingerprint = exactjson.fingerprint([review.tool, review.arguments])
    review.identity = precedent.identity_of(review, tool)
    policy, call, ledger = versions.current(), _call(review), StoredLedger()
    if _is_operators_step(review) and not any(rule.covers_tool(review.tool) for rule in policy.rules):
        return None
    earlier = precedent.find(review, tool, policy.remember_rejections)
    match = _match(policy, review, call, ledger)
    if match is None:
        return None
    rule = match.rule
    verdict = Verdict(rule.effect, rule.route, rule.name, match.why, match.error)
    verdict = verdict._replace(policy_version=policy.version, passed_over=bool(match.passed_over))
    if rule.effect == Effect.DENY:
        return verdict
    if earlier and earlier.is_same_call:
        return verdict._replace(
            effect=Effect.DENY, why=earlier.why, earlier=earlier.review, is_remembered=True
        )

    objection = _objection(match, earlier, always=needs_person or bool(tool and tool.requires_approval))
    if rule.effect == Effect.ALLOW and not objection:
        if match.charge:
            ledger.spend(match.charge, call.now)
        return verdict
    if rule.effect == Effect.ALLOW:
        instead = policy.route_instead(call)
        why = f'The rule "{rule.name}" would allow this, but it comes to a person.'
        verdict = verdict._replace(
            effect=Effect.REVIEW, route=instead.route, rule=instead.name, why=why, is_instead_of_allow=True
        )
    if not (objection or match.error):
        return verdict._replace(can_be_granted=review.kind == Kind.ACTION)
    why = f"{verdict.why} {objection}".strip()
    return verdict._replace(
        route=verdict.route.needing_a_person(), why=why, earlier=earlier and earlier.review
    )


def route_question(review: Review) -> Verdict:
    """Only a person can answer, so a question takes a review rule that names its tool, or the default."""
    policy = versions.current()
    naming = replace(
        policy, rules=[rule for rule in policy.rules if rule.tools and rule.effect == Effect.REVIEW]
    )
    match = naming.match(_call(review), None)
    route = match.rule.route.needing_a_person()._replace(undo=None)
    return Verdict(
        Effect.REVIEW, route, match.rule.name, match.why, match.error, policy_version=policy.version
    )


def judge_edit(review: Review, tool: Tool | None) -> Match | None:
    """The review rule that now matches an edited call, if there is one. A denied edit is Invalid."""
    check_schema(review.arguments, tool and tool.schema)
    review.identity = precedent.identity_of(review, tool)
    policy, call, ledger = versions.current(), _call(review), StoredLedger()
    match = _match(policy, review, call, ledger)
    if match and match.rule.effect == Effect.ALLOW:
        # An edit gets no easier way through an allow rule than a proposal would.
        if tool and tool.requires_approval:
            return Match(policy.route_instead(call), [])
        if match.charge:
            ledger.spend(match.charge, call.now)
    if match and match.rule.effect == Effect.DENY:
        raise Invalid.at("arguments", f"Policy denies the call as edited. {match.why}", code="edit_denied")
    return match if match and match.rule.effect == Effect.REVIEW else None


def check_schema(arguments: dict[str, object], schema: object) -> None:
    if schema and (faults := schemas.faults(arguments, schema)):
        raise Invalid.listing([fault.under("arguments") for fault in faults], code="invalid_arguments")


def _is_operators_step(review: Review) -> bool:
    return review.kind == Kind.STEP and not review.confined


def _call(review: Review) -> Call:
    about = review.tool, review.agent_name, review.arguments, review.on_behalf_of, review.context
    return Call(*about, now=timezone.now())


def _match(policy: Policy, review: Review, call: Call, ledger: StoredLedger) -> Match | None:
    match = policy.match(call, ledger)
    if _is_operators_step(review) and not policy.governs_step(call, match):
        return None
    # CEL's errors can quote a value.
    passed_over, error = secrets.scrubbed([match.passed_over, match.error], review.secrets)
    return match._replace(passed_over=passed_over, error=error)


def _objection(match: Match, earlier: precedent.Precedent | None, *, always: bool) -> str:
    if earlier:
        return earlier.why
    if always:
        return "This tool or step always needs a person."
    if match.rule.sample and random.SystemRandom().random() < match.rule.sample:
        return f"It is one of the {match.rule.sample:.0%} that are checked anyway."
    return ""
