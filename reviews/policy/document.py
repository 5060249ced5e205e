"""Parsing and validating a policy document."""

from collections.abc import Collection, Iterator
from datetime import timedelta
from decimal import Decimal
from typing import Any

from django.conf import settings
from django.utils import timezone
from rest_framework import serializers

from accounts.models import REVIEWERS
from core import cel, exactjson
from core.errors import Fault, Invalid, suggest
from core.fields import validate_name
from core.validation import AnyJSON, Choice, Duration, Flag, JSONObject, Strict, Text
from reviews.models import OnTimeout
from reviews.policy.budgets import MemoryLedger
from reviews.policy.rules import DEFAULT, Budget, Effect, Policy, ProposedCall, Route, Rule

MAX_RULES = 2000
LONGEST_UNDO = timedelta(minutes=5)
USUAL_REASONS = ["Not allowed by our policy.", "The details are wrong.", "Not needed.", "Already done."]
EFFECTS = [effect.value for effect in Effect]
ONLY_FOR_ALLOW = ("budget", "sample", "expires")


class Cel(Text):
    def __init__(self, *, condition: bool = False) -> None:
        super().__init__(required=False, allow_blank=False)
        self.condition = condition

    def to_internal_value(self, data: Any) -> Any:
        source = exactjson.dumps(data) if isinstance(data, bool) else super().to_internal_value(data)
        try:
            return cel.Expression(source.strip(), condition=self.condition)
        except cel.CelError as error:
            raise serializers.ValidationError(str(error)) from None


class Globs(serializers.ListField):
    def __init__(self) -> None:
        super().__init__(child=Text(), required=False, allow_empty=False)

    def to_internal_value(self, data: Any) -> Any:
        return super().to_internal_value([data] if isinstance(data, str) else data)


class Seats(serializers.DictField):
    def __init__(self) -> None:
        super().__init__(
            child=serializers.IntegerField(min_value=1, max_value=100), required=False, allow_empty=False
        )


class Exact(Strict):
    def to_internal_value(self, data: Any) -> Any:
        # A "when:" left blank must not turn into a rule that matches everything.
        if isinstance(data, dict) and (blank := [key for key, value in data.items() if value is None]):
            raise serializers.ValidationError(
                {key: ["This is empty. Give it a value, or remove it."] for key in blank}
            )
        return super().to_internal_value(data)


class BudgetEntry(Exact):
    name = Text(required=False, max_length=100)
    sum = Cel()
    count = serializers.IntegerField(required=False, min_value=1)
    limit = serializers.DecimalField(24, 6, required=False, min_value=Decimal(0))
    per = Duration()
    by = Cel()

    def validate(self, budget: dict[str, Any]) -> dict[str, Any]:
        if ("count" in budget) == ("limit" in budget) or {"sum", "count"} <= budget.keys():
            raise serializers.ValidationError("Give sum with limit, or count by itself.")
        return budget


class DefaultEntry(Exact):
    effect = Choice(EFFECTS, default=Effect.REVIEW)
    reason = Text(required=False, max_length=1000)
    approvers = Seats()
    timeout = Duration(required=False)
    on_timeout = Choice(OnTimeout.values, required=False)
    escalate_to = Seats()
    remind_every = Duration(required=False)
    bar_owner = Flag(required=False)
    hold_run = Flag(required=False)
    undo = Duration(required=False)
    urgent = Flag(required=False)
    decide_in_chat = Flag(required=False)

    def validate_undo(self, window: timedelta) -> timedelta:
        if window > LONGEST_UNDO:
            raise serializers.ValidationError("An undo window can last five minutes at most.")
        return window

    def validate(self, rule: dict[str, Any]) -> dict[str, Any]:
        faults = {key: ["Only an allow rule has this."] for key in ONLY_FOR_ALLOW if key in rule}
        faults = {} if rule["effect"] == Effect.ALLOW else faults
        if rule["effect"] != Effect.REVIEW and "name" in rule:
            faults |= {key: ["Only a review rule has this."] for key in Route._fields if key in rule}
        if (rule.get("on_timeout") == OnTimeout.ESCALATE) != ("escalate_to" in rule):
            faults["escalate_to"] = ['escalate_to and "on_timeout: escalate" go together.']
        if faults:
            raise serializers.ValidationError(faults)
        return rule


class RuleEntry(DefaultEntry):
    name = Text(max_length=100, validators=[validate_name])
    description = Text(required=False)
    effect = Choice(EFFECTS)
    tools = Globs()
    agents = Globs()
    when = Cel(condition=True)
    budget = BudgetEntry(required=False)
    sample = serializers.FloatField(required=False, min_value=0, max_value=1)
    expires = serializers.DateField(required=False)
    review_result = Flag(required=False)
    requester_may_approve = Flag(required=False)

    def validate(self, rule: dict[str, Any]) -> dict[str, Any]:
        if rule["effect"] == Effect.DENY and "review_result" in rule:
            raise serializers.ValidationError({"review_result": ["A denied call has no result."]})
        return super().validate(rule)


class Case(Exact):
    name = Text(required=False)
    tool = Text()
    arguments = JSONObject(default=dict)
    agent = Text(default="")
    on_behalf_of = Text(default="")
    context: Any = AnyJSON(default=None)
    facts = JSONObject(default=dict)
    now = serializers.DateTimeField(required=False)
    expect = Choice(EFFECTS)
    rule = Text(required=False)
    approvers = Seats()


class Document(Strict):
    default = DefaultEntry(required=False)
    rules = serializers.ListField(child=RuleEntry(), default=list, max_length=MAX_RULES)
    remember_rejections = Duration(default=timedelta(hours=24))
    grant_lifetime = Duration(default=timedelta(hours=8))
    rejection_reasons = serializers.ListField(child=Text(max_length=200), max_length=9, default=USUAL_REASONS)
    tests = Case(many=True, default=list)


def read(document: Any, *, roles: Collection[str] | None = None, version: int = 0) -> Policy:
    """Parse a policy, or raise Invalid with every fault. If `roles` is given, any other role is a fault."""
    given = Document.check({} if document is None else document)
    default = given.get("default", {"effect": Effect.REVIEW})
    if faults := list(_faults(default, given["rules"], roles)):
        raise Invalid.listing(faults, code="invalid_policy")
    usual = _route(default, Route({REVIEWERS: 1}, settings.SECONDKEY_REVIEW_TIMEOUT))
    # A rule inherits the default's approvers and timeout, but not its on_timeout.
    inherited = Route(
        usual.approvers,
        usual.timeout,
        remind_every=usual.remind_every,
        bar_owner=usual.bar_owner,
        decide_in_chat=usual.decide_in_chat,
    )
    return Policy(
        rules=[_rule(entry, inherited) for entry in given["rules"]],
        default=Rule(DEFAULT, Effect(default["effect"]), usual, reason=default.get("reason", "")),
        remember_rejections=given["remember_rejections"],
        grant_lifetime=given["grant_lifetime"],
        rejection_reasons=given["rejection_reasons"],
        tests=given["tests"],
        version=version,
    )


def failed_tests(policy: Policy) -> Iterator[Fault]:
    """Run the policy's own test cases, each with empty budgets and no history."""
    for index, case in enumerate(policy.tests):
        about = {key: case[key] for key in ("tool", "agent", "arguments", "on_behalf_of", "context", "facts")}
        call = ProposedCall(**about, now=case.get("now", timezone.now()))
        match = policy.match(call, MemoryLedger())
        rule = match.rule if match.effect == match.rule.effect else policy.route_instead(call)
        got = {"expect": match.effect.value, "rule": rule.name, "approvers": rule.route.approvers}
        for key in got:
            if key in case and case[key] != got[key]:
                said = f"{case.get('name', case['tool'])}: expected {case[key]}, got {got[key]}."
                yield Fault(f"tests[{index}].{key}", said, match.why)
                break


def _faults(
    default: dict[str, Any], rules: list[dict[str, Any]], roles: Collection[str] | None
) -> Iterator[Fault]:
    names = {DEFAULT}
    budgets: dict[str, Any] = {}
    for place, entry in [
        (DEFAULT, default),
        *((f"rules[{index}]", rule) for index, rule in enumerate(rules)),
    ]:
        if entry.get("name") in names:
            yield Fault(f"{place}.name", f'The name "{entry["name"]}" is taken.')
        names.add(entry.get("name", DEFAULT))
        for key in ("approvers", "escalate_to"):
            for role in entry.get(key, {}):
                if roles is not None and role not in roles:
                    yield Fault(f"{place}.{key}", f'There is no role "{role}".', suggest(role, roles))
        if budget := entry.get("budget"):
            terms = [budget.get(key) for key in ("limit", "count", "per")]
            if budgets.setdefault(budget.get("name", entry["name"]), terms) != terms:
                yield Fault(
                    f"{place}.budget", "Rules that share a budget must give it the same limit and window."
                )


def _route(entry: dict[str, Any], inherited: Route) -> Route:
    return inherited._replace(**{key: entry[key] for key in Route._fields if key in entry})


def _rule(entry: dict[str, Any], inherited: Route) -> Rule:
    plain = ("tools", "agents", "when", "reason", "sample", "expires", "review_result")
    given: dict[str, Any] = {key: entry[key] for key in plain if key in entry}
    if budget := entry.get("budget"):
        limit = Decimal(budget.get("limit", budget.get("count")))
        name = budget.get("name", entry["name"])
        given["budget"] = Budget(name, limit, budget["per"], budget.get("sum"), budget.get("by"))
    return Rule(entry["name"], Effect(entry["effect"]), _route(entry, inherited), **given)
