"""A review's facts: what the server looked up about its call.

`summary`, `rule_reason`, `rule_error` and `reason` never hold text that was made from facts. So replies,
notices and searches have nothing to hide, and only `masking.with_facts` adds that text.
"""

from datetime import timedelta

from reviews.models import Review, State, VoidReason
from tools.facts import fetching, watching
from tools.models import Tool

REMEMBER_CHANGES = timedelta(days=7)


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
    """If the same call was approved before and did not run because a fact changed, keep what it was then."""
    if watching.names(tool, review.facts):
        alike = Review.objects.about_the_same_thing(review).filter(
            created_at__gt=review.created_at - REMEMBER_CHANGES
        )
        approved = alike.filter(state=State.APPROVED).order_by("-created_at")
        for reason, facts in approved.values_list("void_reason", "facts")[:1]:
            review.earlier_facts = facts if reason == VoidReason.FACTS_CHANGED else None
