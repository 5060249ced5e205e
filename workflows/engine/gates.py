"""Opening the review of an approval step or a gated call, with what each answer would lead to."""

from datetime import timedelta
from typing import Any

from django.conf import settings

from audit.actors import Actor
from core import display, exactjson, placeholders
from reviews import guards
from reviews.models import Kind, OnTimeout, Review
from reviews.options import Option
from reviews.policy.judge import Verdict, judge
from reviews.policy.rules import Effect, Route
from reviews.services.proposals import open_review
from reviews.summaries import summarise, summary_of_call
from tools import secrets
from tools.models import Tool, tool_named
from workflows import masking
from workflows.language.graph import Exit, Spec
from workflows.models import Step
from workflows.steps import TYPES, approval, gate
from workflows.steps.acting import ActingStep
from workflows.steps.base import Values, within_limits

SUBJECT_TYPE = "step"
MAX_NAMED = 5


def open_gate(step: Step, values: Values) -> Review | None:
    """`step.input` is what is asked about. None means that neither the step nor policy gates this call."""
    run, spec = step.run, step.spec
    step_type = TYPES[spec["type"]]
    acts = isinstance(step_type, ActingStep)
    shown = {key: spec.get(key) for key in gate.TEMPLATED}
    shown = within_limits(placeholders.render(shown, values, missing=placeholders.shown_as_missing))
    channels = spec.get("notification_channel")
    review = Review(
        kind=Kind.STEP if acts else Kind.APPROVAL,
        subject_type=SUBJECT_TYPE,
        subject_id=str(step.pk),
        agent_id=run.agent_id,
        agent_name=run.acts_as,
        proposer=run.proposer,
        run_by_server=True,
        starter_id=run.starter_id,
        requester_id=run.requester_id,
        on_behalf_of=run.on_behalf_of,
        run_id=str(run.pk),
        node_id=step.name,
        tool=step_type.tool(spec) if isinstance(step_type, ActingStep) else step.name,
        arguments=step.input,
        instructions=exactjson.storable(display.as_text(shown["instructions"] or "")),
        context=shown["context"],
        metadata=shown["metadata"],
        editable=spec.get("editable", acts or "data" in spec),
        channels=[channels] if isinstance(channels, str) else channels,
        allow_self_approval=spec.get("allow_self_approval", False),
        distinct_in=run.distinct_in,
        level=run.path + step.name,
    )
    tool = tool_named.first(review.tool) if acts else None
    review.secret_fields = tool.secret_fields if tool else None
    own = _route(spec, acts)
    if isinstance(step_type, ActingStep):
        if tool and tool.requires_approval and not run.loaded.trusted:
            # Only an operator may waive the person that a tool asks for.
            own, review.allow_self_approval = own.needing_a_person(), False
        names_people = "approvers" in spec or "approver_role" in spec
        verdict = _under_policy(
            review, tool, guards.over(run.loaded), own if step_type.is_gated(spec) else None, names_people
        )
    else:
        verdict = Verdict(Effect.REVIEW, own)
    if verdict or review.secret_fields:
        masking.mark_secrets(review, run)
    if verdict is None:
        return None
    review.summary = summary_of(review, spec)
    review.options = [
        each._replace(consequence=_consequence(step, each))._asdict() for each in approval.options(spec)
    ]
    owner = run.workflow.owner if verdict.route.bar_owner else None
    open_review(review, verdict, actor=Actor("workflow", run.name, str(run.pk)), owner=owner)
    return review


def _under_policy(
    review: Review, tool: Tool | None, guard: guards.Guard, own: Route | None, names_people: bool
) -> Verdict | None:
    """Neither weakens the other: an allow rule leaves the gate, and a gate leaves a rule's approvers."""
    # A submitter's gate stands alone only where policy would have let the call through without it.
    verdict = judge(review, tool, guard, needs_person=own is not None and not guard.confines)
    if verdict is None or verdict.effect == Effect.ALLOW:
        stands_alone = True
    else:
        stands_alone = verdict.is_instead_of_allow and names_people and not guard.confines
    if own and stands_alone:
        return Verdict(Effect.REVIEW, own, earlier=verdict and verdict.earlier)
    if verdict is None or verdict.effect != Effect.REVIEW:
        return verdict
    review.allow_self_approval, review.channels = False, None
    if own is None:
        return verdict
    ruled = verdict.route
    own = own if names_people else own._replace(approvers={})
    approvers = own.approvers | {
        role: max(count, own.approvers.get(role, 0)) for role, count in ruled.approvers.items()
    }
    route = ruled._replace(
        approvers=approvers, timeout=min(own.timeout, ruled.timeout), on_timeout=OnTimeout.EXPIRE
    )
    return verdict._replace(route=route)


def summary_of(review: Review, spec: Spec) -> str:
    if review.kind == Kind.STEP:
        return summary_of_call(
            review,
            tool_named.first(review.tool),
            title="" if review.confined else spec.get("name", ""),
        )
    title = spec.get("name", review.node_id.replace("_", " ").capitalize())
    return summarise(title, secrets.scrubbed(review.arguments or review.context or {}, review.secrets))


def revision_target(step: Step) -> str | None:
    """The step that a request for changes would run again, while rounds are left."""
    revise = approval.revision(step.spec)
    if revise is None:
        return None
    used = step.run.steps.filter(name=step.name, superseded=True, review__decision=approval.REQUEST_CHANGES)
    return revise["step"] if used.count() < revise.get("max_rounds", approval.DEFAULT_ROUNDS) else None


def _route(spec: Spec, acts: bool) -> Route:
    seconds = spec.get("approval_timeout_seconds" if acts else "timeout_seconds")
    on_timeout: Any = spec.get("on_timeout")
    return Route(
        approvers=gate.approvers(spec),
        timeout=timedelta(seconds=float(seconds)) if seconds else settings.SECONDKEY_REVIEW_TIMEOUT,
        on_timeout=on_timeout if isinstance(on_timeout, str) else OnTimeout.EXPIRE,
        escalate_to=gate.seats(spec["escalate_to"]) if "escalate_to" in spec else None,
    )


def _consequence(step: Step, option: Option) -> str:
    spec = step.spec
    if option.outcome == "ask":
        return "Your reason goes to the requester as a question. The review stays open."
    if option.outcome == "approve":
        acts = isinstance(TYPES[spec["type"]], ActingStep)
        now = (
            f"This step {TYPES[spec['type']].describe(spec)} once, with the input as shown. " if acts else ""
        )
        return now + (_next(step, Exit.NEXT) or "Nothing follows this step.")
    if option.value == approval.REQUEST_CHANGES and (target := revision_target(step)):
        return f"{target} runs again with your reason as feedback, and a new review opens."
    last_round = "No rounds of changes are left. " if option.needs_reason and approval.revision(spec) else ""
    return last_round + (_next(step, Exit.REJECT) or "The run ends as rejected, and nothing more starts.")


def _next(step: Step, exit: Exit) -> str:
    graph = step.run.graph
    names = graph.following(step.name, exit)
    said = []
    for name in names[:MAX_NAMED]:
        spec = graph.specs[name]
        waits = len(graph.before[name]) > 1 and spec.get("join") != "any"
        others = ", once the other steps before it allow" if waits else ""
        onward = ", and leads to " + " or ".join(spec.get(e, "nothing") for e in (Exit.TRUE, Exit.FALSE))
        does = display.one_line(TYPES[spec["type"]].describe(spec), 150)
        said.append(f"{name} {does}{onward if spec['type'] == 'conditional' else ''}{others}")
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
