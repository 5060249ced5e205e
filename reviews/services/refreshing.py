"""Fetching a pending review's facts again, because a reviewer asks."""

from uuid import UUID

from accounts.models import User
from audit.actors import SYSTEM
from core import exactjson, lookups
from core.errors import Forbidden, Unavailable
from reviews import access, facts, routing, subjects, summaries
from reviews.models import Review, VoidReason
from reviews.services import grants, rejudging
from reviews.services.changes import already_decided, conflict, save
from reviews.services.locking import locked
from tools import secrets
from tools.facts import fetching, watching
from tools.models import Tool
from tools.registry import tool_named


@lookups.retrying
def refresh(review_id: UUID, *, actor: User) -> Review:
    """If a watched fact has changed, the review gets a new version. Either way it is judged again."""
    with locked(review_id, seen_by=actor) as review:
        if not may_refresh(review, actor):
            raise Forbidden("Only its approvers and administrators can do that.", code="not_an_approver")
        if not review.is_pending:
            raise already_decided(review)
        tool = tool_named(review.tool)
        if not (review.traits.is_call and tool and tool.facts):
            raise conflict(review, "This review's tool declares no facts.", "no_facts")
        if refusal := subjects.of(review).guard(review).refusal(review.tool, review.arguments):
            raise refusal
        fetched = fetching.for_call(tool, review.arguments)
        # A fact that went missing would no longer be watched, so an outage must not replace it.
        if lost := [name for name in fetched.errors if name in (review.facts or {})]:
            why = secrets.scrubbed(fetched.errors[lost[0]], review.secrets)
            detail = f'The facts stay as they were, since "{lost[0]}" could not be fetched. {why}'
            raise Unavailable(detail, code="facts_unavailable")
        _replace_facts(review, tool, fetched, actor)
    return review


def may_refresh(review: Review, person: User) -> bool:
    return person.is_superuser or not access.vote_refusal(review, person)


def _replace_facts(review: Review, tool: Tool, fetched: fetching.Fetched, actor: User) -> None:
    before, missing = review.facts, set(review.fact_errors or {})
    if exactjson.same(before, fetched.values) and missing == fetched.errors.keys():
        # The hash stays, even if a source has respelled a number or reordered its keys.
        facts.store(review, fetched._replace(values=before))
        review.save_later()
        return
    facts.keep_as_evidence(review)
    facts.store(review, fetched)
    review.earlier_facts, review.private_summary = before, summaries.with_facts(review, tool)
    if review.fact_errors:
        review.require_a_person()
    if is_new_version := bool(watching.changed(tool, before or {}, fetched.values)):
        review.start_new_version()
        grants.revoke_all_given_with(review, actor=SYSTEM)
    review.update_payload_hash()
    about = {"version": review.version, "payload_hash": review.payload_hash}
    save(review, "review.refreshed", actor=actor.actor, votes_void=is_new_version or None, **about)
    if is_new_version and review.release_at:
        review.take_back()
        save(review, "review.reopened", actor=SYSTEM)
    rejudging.apply(review, cause=VoidReason.FACTS_CHANGED)
    if is_new_version and review.is_pending:
        routing.notify_approvers(review)
