"""Opening the review of an approval step or a gated call, and describing what each option leads to."""

import re
from datetime import datetime, timedelta
from functools import partial
from typing import Any
from uuid import uuid5

from django.conf import settings

from accounts import directory
from audit.actors import Actor
from core import display, exactjson, placeholders
from reviews import facts, guards, subjects
from reviews.models import Kind, OnTimeout, Review
from reviews.options import Option
from reviews.policy.judge import Judge, Verdict, check_schema, judge_again, judge_new, may_need_facts
from reviews.policy.rules import Effect, Route
from reviews.services.proposals import open_review
from tools.facts import fetching
from tools.registry import tool_named
from workflows import files, masking
from workflows.engine import locks
from workflows.language.graph import Exit, Spec
from workflows.models import Step
from workflows.steps import acting_type, approval, describe, gate, type_of
from workflows.steps.acting import ActingStep
from workflows.steps.base import Values, within_limits
from workflows.values import input_of_step, values_of

SUBJECT_TYPE = "step"
MAX_NAMED = 5
INDEXES = re.compile(r"\[\d+\]")


def needs_facts(step: Step) -> bool:
    """Whether its call can be judged only with facts."""
    name, version = acting_type(step.spec).tool(step.spec), step.run.cached_version
    tool = tool_named(name)
    if not (tool and tool.facts) or guards.over(version).objection(name, input_of_step(step)):
        return False
    call = Review(kind=Kind.STEP, tool=name, confined=version.is_installed)
    return type_of(step.spec).is_gated(step.spec) or may_need_facts(call, tool)


def fetch_facts(step: Step) -> fetching.Fetched:
    """Raises `lookups.Needed`, which only the call executor can handle, or Invalid."""
    tool = tool_named(acting_type(step.spec).tool(step.spec))
    assert tool
    check_schema(input_of_step(step), tool.schema)
    return fetching.for_call(tool, input_of_step(step))


def open_gate(step: Step, values: Values, fetched: fetching.Fetched | None = None) -> Review | None:
    """Open a review of `step.input`. Return None if neither the step nor policy asks for one."""
    run, spec = step.run, step.spec
    review = _draft(step, values, fetched)
    if "attachments" in spec:
        files.name_on(review, run, spec["attachments"], values)
    if review.traits.is_call:
        guard = guards.over(run.cached_version)
        verdict = under_policy(step, review, partial(judge_new, guard=guard))
    else:
        verdict = _own_verdict(spec, _route(spec, acts=False))
    if verdict or review.secret_fields:
        masking.mark_secrets(review, step)
    if verdict is None:
        return None
    if verdict.effect == Effect.REVIEW and verdict.rule:
        review.channels = None  # A step's channel setting must not silence a rule's approvers.
    if run.scheduled_for:  # Its starter is the workflow's owner, who did not ask for this run.
        verdict = verdict._replace(route=verdict.route._replace(requester_may_approve=False))
    review.options = [
        each._replace(consequence=_consequence(step, each))._asdict() for each in approval.options(spec)
    ]
    review.subject_id = str(step.saved_pk())
    locks.attach(step, review)
    review.summary = subjects.of(review).summarise(review)
    owner = run.workflow.owner if verdict.route.bar_owner else None
    open_review(review, verdict, actor=Actor("workflow", run.name, str(run.pk)), owner=owner)
    return review


def verdict_on_queued(step: Step, fetched: fetching.Fetched | None, *, queued_at: datetime) -> Verdict | None:
    """Judge again a call that was queued without a review. Raises Invalid if it no longer fits its schema."""
    review = _draft(step, values_of(step), fetched)
    review.created_at = queued_at
    return under_policy(step, review, judge_again)


def _draft(step: Step, values: Values, fetched: fetching.Fetched | None) -> Review:
    run, spec = step.run, step.spec
    step_type = type_of(spec)
    acts = isinstance(step_type, ActingStep)
    shown = {key: spec.get(key) for key in gate.TEMPLATED}
    shown = within_limits(placeholders.render(shown, values, missing=placeholders.shown_as_missing))
    channels = spec.get("notification_channel")
    name = step_type.tool(spec) if isinstance(step_type, ActingStep) else step.name
    tool = tool_named(name) if acts else None
    review = Review(
        kind=Kind.STEP if acts else Kind.APPROVAL,
        subject_type=SUBJECT_TYPE,
        agent_id=run.agent_id,
        agent_name=run.acts_as,
        proposer=run.proposer,
        confined=acts and run.cached_version.is_installed,
        run_by_server=True,
        starter_id=run.starter_id,
        requester_id=run.requester_id,
        on_behalf_of=run.on_behalf_of,
        run_id=str(run.pk),
        node_id=step.name,
        tool=name,
        arguments=input_of_step(step),
        secret_fields=tool.secret_fields if tool else None,
        instructions=exactjson.storable(display.as_text(shown["instructions"] or "")),
        context=shown["context"],
        metadata=shown["metadata"],
        editable=spec.get("editable", acts or "data" in spec),
        channels=[channels] if isinstance(channels, str) else channels,
        distinct_in=run.distinct_in,
        traceparent=run.traceparent,
        level=INDEXES.sub("", run.path) + step.name,
    )
    if any(step.enclosing_items()):
        review.batch = uuid5(run.root_id, review.level)
    if fetched:
        facts.store(review, fetched)
    return review


def under_policy(step: Step, review: Review, judge: Judge, *, is_open: bool = False) -> Verdict | None:
    """Combine the step's own gate with policy.

    Neither weakens the other: an allow rule does not remove the gate, and the gate does not remove a rule's
    approvers. `is_open` means that the review exists, so the gate asks only for the seats that it has.
    """
    spec, tool = step.spec, tool_named(review.tool)
    if not type_of(spec).is_gated(spec):
        return judge(review, tool)
    own = _own_verdict(spec, _route(spec, acts=True))
    if tool and tool.requires_approval and not step.run.cached_version.trusted:
        # The tool requires a person. Only a workflow that an operator saved may relax that.
        own = own._replace(route=own.route.needing_a_person(), allows_self_approval=False)
    if is_open:
        own = own._replace(route=own.route._replace(approvers=_seats_of_gate(review, own.route)))
    # In an installed workflow, the gate's approvers are enough only if policy would allow the call anyway.
    verdict = judge(review, tool, needs_person=not review.confined)
    names_people = "approvers" in spec or "approver_role" in spec
    if verdict is None:
        return own
    if verdict.effect == Effect.DENY:
        return verdict
    if verdict.lacks_facts:
        own = own._replace(route=own.route.needing_a_person())
    if verdict.effect == Effect.ALLOW or (verdict.allow_rule and names_people and not review.confined):
        return own._replace(earlier=verdict.earlier, allow_rule=verdict.allow_rule)
    ruled, named = verdict.route, own.route.approvers if names_people else {}
    route = ruled._replace(
        approvers=named | {role: max(count, named.get(role, 0)) for role, count in ruled.approvers.items()},
        timeout=min(own.route.timeout, ruled.timeout),
        on_timeout=OnTimeout.EXPIRE,
        requester_may_approve=ruled.requester_may_approve and own.allows_self_approval,
        decide_in_chat=ruled.decide_in_chat and own.route.decide_in_chat,
    )
    return verdict._replace(route=route)


def _seats_of_gate(review: Review, route: Route) -> dict[str, int]:
    """An escalation hands the gate's seats to other roles."""
    wanted, has = route.approvers | (route.escalate_to or {} if review.escalated else {}), review.approvers
    return {role: min(count, has[role]) for role, count in wanted.items() if role in has}


def _own_verdict(spec: Spec, route: Route) -> Verdict:
    return Verdict(Effect.REVIEW, route, allows_self_approval=spec.get("allow_self_approval", False))


def revision_target(step: Step) -> str | None:
    """The step that a request for changes would run again, while rounds are left."""
    revise = approval.revision(step.spec)
    if revise is None:
        return None
    used = step.run.steps.filter(name=step.name, superseded=True, review__decision=approval.REQUEST_CHANGES)
    return revise["step"] if used.count() < revise.get("max_rounds", approval.DEFAULT_ROUNDS) else None


def _route(spec: Spec, *, acts: bool) -> Route:
    seconds = spec.get("approval_timeout_seconds" if acts else "timeout_seconds")
    on_timeout: Any = spec.get("on_timeout")
    return Route(
        approvers=directory.with_current_names(gate.approvers(spec)),
        timeout=timedelta(seconds=float(seconds)) if seconds else settings.SECONDKEY_REVIEW_TIMEOUT,
        on_timeout=on_timeout if isinstance(on_timeout, str) else OnTimeout.EXPIRE,
        escalate_to=directory.with_current_names(gate.seats(spec.get("escalate_to", []))) or None,
        decide_in_chat=spec.get("decide_in_chat", True),
    )


def _consequence(step: Step, option: Option) -> str:
    spec = step.spec
    if option.outcome == "ask":
        return "Your reason goes to the requester as a question. The review stays open."
    if option.outcome == "approve":
        acts = isinstance(type_of(spec), ActingStep)
        now = f"This step {type_of(spec).describe(spec)} once, with the input as shown. " if acts else ""
        if step.is_item:
            return f"{now}The other items are decided on their own."
        return now + (_next(step, Exit.NEXT) or "Nothing follows this step.")
    if option.value == approval.REQUEST_CHANGES and (target := revision_target(step)):
        return f"{target} runs again with your reason as feedback, and a new review opens."
    if step.is_item:
        others = "the others are stopped" if spec.get("stop_on_failure") else "the others go on"
        return f"This item does not run, and {others}."
    last_round = "No rounds of changes are left. " if option.needs_reason and approval.revision(spec) else ""
    ending = "The run ends as rejected, and nothing more starts."
    if step.run.parent_step and step.run.parent_step.is_item:
        ending = "This item ends as rejected, and nothing more starts for it."
    return last_round + (_next(step, Exit.REJECT) or ending)


def _next(step: Step, exit: Exit) -> str:
    graph = step.run.graph
    names = graph.following(step.name, exit)
    said = []
    for name in names[:MAX_NAMED]:
        spec = graph.specs[name]
        waits = len(graph.before[name]) > 1 and spec.get("join") != "any"
        others = ", once the other steps before it allow" if waits else ""
        does = display.one_line(describe(spec), 150)
        said.append(f"{name} {does}{type_of(spec).describe_branches(spec)}{others}")
    more = f"; and {len(names) - MAX_NAMED} more" if len(names) > MAX_NAMED else ""
    return f"Next, {'; '.join(said)}{more}." if names else ""


def result_of(review: Review) -> dict[str, Any]:
    return {
        "decision": review.decision or review.state,
        "decision_reason": review.reason,
        "approver": review.decided_by if review.decision else None,
        "decided_at": review.decided_at and review.decided_at.isoformat(),
        "data": review.arguments,
    }
