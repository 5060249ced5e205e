"""A review's facts: what the server looked up about its call.

`summary`, `rule_reason`, `rule_error` and `reason` never hold text that was made from facts. So replies,
notices and searches have nothing to hide, and only `masking.with_facts` adds that text.
"""

from datetime import timedelta
from typing import Any

from reviews.models import Review, State, VoidReason
from reviews.models.querysets import ReviewQuerySet
from tools.facts import fetching, watching
from tools.models import Tool

REMEMBER_CHANGES = timedelta(days=7)
MOST_COMPARED = 20


def fetch_for(review: Review, tool: Tool | None) -> None:
    """Give it the facts of its arguments. It can raise `lookups.Needed`."""
    if tool and tool.facts:
        store(review, fetching.for_call(tool, review.arguments))
    elif review.facts is not None:
        review.facts, review.fact_errors, review.fact_sources = {}, None, {}


def store(review: Review, fetched: fetching.Fetched) -> None:
    review.facts, review.fact_errors = fetched.values, fetched.errors or None
    review.fact_sources, review.facts_fetched_at = fetched.sources, fetched.at


def keep_as_evidence(review: Review) -> None:
    """Call it before the facts are replaced."""
    if review.facts is not None:
        review.replaced_facts.create(
            payload_hash=review.payload_hash, facts=review.facts, fact_errors=review.fact_errors
        )


def recall_changes(review: Review, tool: Tool | None) -> None:
    """If an approval before this review did not run because a fact changed, keep what the facts were then."""
    if not (tool and watching.names(tool, review.facts)):
        return
    recent = Review.objects.filter(created_at__gt=review.created_at - REMEMBER_CHANGES)
    approved = recent.about_the_same_thing(review).filter(state=State.APPROVED).order_by("-created_at")
    if last := approved.values_list("void_reason", "facts", named=True).first():
        review.earlier_facts = last.facts if last.void_reason == VoidReason.FACTS_CHANGED else None
    elif not any("python" in source for source in tool.facts.values()):  # A function can read any argument.
        review.earlier_facts = _of_a_void_call_like(review, tool, recent)


def _of_a_void_call_like(review: Review, tool: Tool, recent: ReviewQuerySet) -> Any:
    """An agent that hears of a change often asks for another amount, about the same order."""
    void = recent.filter(void_reason=VoidReason.FACTS_CHANGED, tool=review.tool, proposer=review.proposer)
    this = {"args": review.arguments, "facts": review.facts}
    for arguments, facts in void.order_by("-created_at").values_list("arguments", "facts")[:MOST_COMPARED]:
        other = {"args": arguments, "facts": facts}
        if facts and all(watching.is_asked_alike(source, this, other) for source in tool.facts.values()):
            return facts if watching.changed(tool, facts, review.facts) else None
    return None
