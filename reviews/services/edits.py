"""A reviewer's change to a call. It can add approvers, and never removes any."""

import copy
from itertools import islice
from typing import Any
from uuid import UUID

from accounts.models import User
from audit import trail
from core import exactjson, schemas
from core.errors import Invalid
from reviews import facts, routing, subjects, summaries, tightening
from reviews.models import OnTimeout, Review, State
from reviews.policy.judge import Verdict, check_schema, judge_edit
from reviews.policy.rules import Effect
from tools import secrets
from tools.facts import watching
from tools.models import Tool
from tools.registry import tool_named


def check_ahead(review_id: UUID, arguments: dict[str, Any], *, actor: User) -> None:
    """Run the schemas before the lock is taken. An agent's `edit_schema` can use all the time it is given."""
    reviews = Review.objects.visible_to(actor).filter(pk=review_id, state=State.PENDING)
    if review := reviews.only("tool", "edit_schema", "secret_fields").first():
        if review.secret_fields:
            arguments = secrets.restored(arguments, review.arguments, review.secret_fields)
        tool = tool_named(review.tool)
        schemas.check_ahead(arguments, review.edit_schema)
        schemas.check_ahead(arguments, tool and tool.schema)


def apply(review: Review, arguments: dict[str, Any], *, actor: User) -> bool:
    """Apply an edit. The caller holds the lock, and saves the review with the editor's vote.

    False means that the editor must read the facts again before they vote.
    """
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
    changed = [
        change["path"][:500] for change in islice(exactjson.differences(review.arguments, arguments), 100)
    ]
    before, tool = copy.copy(review), tool_named(review.tool) if review.traits.is_call else None
    review.edit(arguments)
    if tool and tool.facts:
        check_schema(arguments, tool.schema)
    facts.fetch_for(review, tool)
    review.update_payload_hash()
    if review.traits.is_call:
        _judge(review)
    has_news = bool(tool and tool.facts and _has_unseen_facts(before, review, tool))
    if not exactjson.same(before.facts, review.facts):
        review.earlier_facts = before.facts if has_news else None
    review.private_summary = summaries.with_facts(review, tool)
    review.summary = subject.summarise(review)
    facts.keep_as_evidence(before)
    review.edits.create(editor=actor, version=review.version, arguments=arguments)
    trail.record(
        "review.edited",
        review,
        actor=actor.actor,
        version=review.version,
        payload_hash=review.payload_hash,
        fields=changed,
        rule=review.rule,
        approvers=review.approvers,
    )
    return not has_news


def _has_unseen_facts(before: Review, after: Review, tool: Tool) -> bool:
    """Whether a fact went missing, or a watched one has changed although the edit did not point it elsewhere.

    The editor's vote would otherwise approve a change that should have stopped the call.
    """
    seen = before.facts or {}
    # A deny rule that needs the missing fact was passed over, whether or not that fact is watched.
    if any(name in seen for name in after.fact_errors or {}):
        return True
    calls = [{"args": each.arguments, "facts": each.facts or {}} for each in (before, after)]
    # A function reads any argument, so only the tool's identity can tell that it was asked something else.
    is_same_thing = not tool.identity or before.identity == after.identity
    return any(
        is_same_thing if "python" in tool.facts[name] else watching.is_asked_alike(tool.facts[name], *calls)
        for name in watching.changed(tool, seen, after.facts)
    )


def _judge(review: Review) -> None:
    subject = subjects.of(review)
    verdict = subject.judge(review, judge_edit)
    review.allow_rule = verdict.allow_rule if verdict else ""
    if verdict and verdict.effect == Effect.DENY:
        raise Invalid.at("arguments", f"Policy denies the call as edited. {verdict.why}", code="edit_denied")
    is_by_a_rule = verdict and verdict.effect == Effect.REVIEW and verdict.rule
    if verdict and is_by_a_rule and (verdict.rule != review.rule or verdict.error):
        _add_requirements(review, verdict, subject.owner(review))


def _add_requirements(review: Review, verdict: Verdict, owner: User | None) -> None:
    # Otherwise the first rule's on_timeout could approve or escalate without the new approvers.
    review.on_timeout, review.escalated = OnTimeout.EXPIRE, False
    routing.set_seats(review, tightening.approvers_gained(review, verdict.route))
    for name, value in tightening.stricter_fields(review, verdict, owner).items():
        setattr(review, name, value)
    review.rule = verdict.rule
    verdict.explain_on(review, prefix="It was edited, and keeps its earlier approvers. ")
