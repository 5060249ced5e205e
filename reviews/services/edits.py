"""A reviewer's change to a call. It can add approvers, and never removes any."""

from typing import Any

from accounts.models import User
from audit import trail
from core import exactjson
from core.errors import Invalid
from reviews import routing, subjects
from reviews.models import Kind, OnTimeout, Review
from reviews.policy.judge import check_schema, judge_edit
from reviews.policy.rules import Match
from tools import secrets
from tools.models import tool_named


def apply(review: Review, arguments: dict[str, Any], *, actor: User) -> None:
    """The caller holds the lock, and saves the review with the editor's vote."""
    if not review.editable:
        raise Invalid.at(
            "arguments", "This review can be approved or rejected, not edited.", code="not_editable"
        )
    for field in review.secret_fields or []:
        if any(holder[key] == secrets.MASK for holder, key in secrets.places(arguments, field)):
            raise Invalid.at(f"arguments.{field}", "The edit moved this secret, so give its value again.")
    check_schema(arguments, review.edit_schema)
    subject = subjects.of(review)
    subject.check_edit(review, arguments)
    if objection := subject.guard(review).objection(review.tool, arguments):
        raise Invalid.at("arguments", objection, code="edit_denied")
    changed = [change["path"] for change in exactjson.differences(review.arguments, arguments)]
    review.edit(arguments)
    if review.on_timeout == OnTimeout.APPROVE:
        review.on_timeout = OnTimeout.EXPIRE  # Silence must not fill the other seats for one person's edit.
    if review.kind in (Kind.ACTION, Kind.STEP):
        match = judge_edit(review, tool_named.first(review.tool))
        if match and (match.rule.name != review.rule or match.error or _has_tightened(review, match)):
            _add_requirements(review, match, subject.owner(review))
    review.summary = subject.summarise(review)
    review.edits.create(editor=actor, version=review.version, arguments=arguments)
    trail.record(
        "review.edited",
        review,
        actor=actor.actor,
        version=review.version,
        payload_hash=review.payload_hash,
        fields=changed[:100],
        rule=review.rule,
        approvers=review.approvers,
    )


def _has_tightened(review: Review, match: Match) -> bool:
    """Its own rule now asks for more. After an escalation the seats differ from the rule's by design."""
    required, escalated = review.approvers, review.seats.filter(count=0).exists()
    return not escalated and any(n > required.get(role, 0) for role, n in match.rule.route.approvers.items())


def _add_requirements(review: Review, match: Match, owner: User | None) -> None:
    route, required = match.rule.route, review.approvers
    routing.require(
        review, {role: max(count, required.get(role, 0)) for role, count in route.approvers.items()}
    )
    review.rule = match.rule.name
    review.rule_error = match.error
    review.rule_reason = f"It was edited, and keeps its earlier approvers. {match.why}"
    review.barred = review.barred or (owner if route.bar_owner else None)
    review.hold_run |= route.hold_run
    review.undo, review.urgent = review.undo or route.undo, review.urgent or route.urgent
    review.allow_self_approval = False
    # The first rule's timeout would otherwise approve, or escalate past, what the second one asks for.
    review.on_timeout = OnTimeout.EXPIRE
