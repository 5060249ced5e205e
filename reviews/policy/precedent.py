"""Precedents: earlier reviews that make a new call need a person, or reject it at once."""

from datetime import datetime, timedelta
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import Q, QuerySet

from core import exactjson, names, stand_ins
from core.db import locks
from core.db.prepared import Prepared
from reviews.models import Execution, Review, State
from tools import secrets
from tools.models import Tool

# Begins a `run_id` that only stands for a caller's day. Its calls are unrelated, so they share no rejection.
WHOLE_DAY = "(day) "
UNFINISHED = [Execution.UNCLAIMED, Execution.CLAIMED, Execution.UNKNOWN]
NO_BATCH = UUID(int=0)


class Precedent(NamedTuple):
    review: Review
    why: str
    is_same_call: bool = False


def identify(review: Review, tool: Tool | None) -> None:
    """Set a new call's `fingerprint` and `identity`. A second call repeats only what depends on the tool."""
    if not review.fingerprint:
        call = [names.normalise(review.tool), review.arguments]
        review.fingerprint = review.identity = exactjson.fingerprint(call)
        texts = (each for each in exactjson.scalars(review.arguments) if isinstance(each, str))
        if any(names.normalise(text) != text for text in texts):
            review.identity = identity_of(review, None)
        if review.attachments:
            # With other files it is another call, but about the same thing, so it gets a person after a no.
            review.fingerprint = exactjson.digest([review.fingerprint, sorted(set(review.file_digests))])
    if tool and tool.identity:
        review.identity = identity_of(review, tool)


def identity_of(review: Review, tool: Tool | None) -> str:
    """Hash what the call is about: the tool's `identity` fields, or else all its arguments."""
    if not (tool and tool.identity):
        return exactjson.fingerprint([review.tool, review.arguments], spelling=names.normalise)
    fields = [
        [holder[key] for holder, key in secrets.places(review.arguments, name)] for name in tool.identity
    ]
    return exactjson.fingerprint([review.tool, fields], spelling=names.normalise)


def rejected_since(review: Review, moment: datetime) -> list[Review]:
    """Similar calls that a person has rejected.

    An edit changes the identity, so this also matches the call as it was proposed.
    """
    # Ids first, since there is seldom a row, and a review has about a hundred columns.
    ids = _rejected_alike(review.proposer, review.identity, review.fingerprint, moment)
    return list(_rejected(review.proposer).filter(pk__in=ids)) if ids else []


def _rejected(proposer: str) -> QuerySet[Review]:
    refused = Review.objects.filter(state=State.REJECTED, decided_by_kind="person", proposer=proposer)
    return refused.for_listing().order_by("-decided_at")


@Prepared
def _rejected_alike(
    proposer: str, identity: str, fingerprint: str, since: datetime
) -> QuerySet[Review, UUID]:
    alike = Q(identity=identity) | Q(fingerprint=fingerprint)
    return _rejected(proposer).filter(alike, decided_at__gt=since).values_list("pk", flat=True)


@Prepared
def _rejected_in_run(proposer: str, run_id: str, erased_id: str, batch: UUID) -> QuerySet[Review, Any]:
    in_run = _rejected(proposer).filter(run_id__in=[run_id, erased_id])
    return in_run.filter(~Q(batch=batch)).values_list("pk", "tool")


def _rejected_earlier_in_run(review: Review) -> Review | None:
    """The rejection of one item of a list says nothing about the others."""
    run_ids = review.run_id, stand_ins.of(review.run_id)
    for review_id, tool in _rejected_in_run(review.proposer, *run_ids, review.batch or NO_BATCH):
        if names.normalise(tool) == names.normalise(review.tool):
            return Review.objects.for_listing().get(pk=review_id)
    return None


def find(review: Review, tool: Tool | None, window: timedelta) -> Precedent | None:
    """Return the strongest reason why this call may not be approved automatically, if there is one."""
    lately = rejected_since(review, review.created_at - window)
    same_call = next((each for each in lately if each.fingerprint == review.fingerprint), None)
    if same_call and not same_call.allow_retry and review.traits.remembers_rejection:
        return Precedent(same_call, f"{same_call.decided_by} rejected this same call.", is_same_call=True)
    if lately:
        return Precedent(lately[0], f"{lately[0].decided_by} lately rejected a call about the same thing.")
    is_in_run = review.run_id and not review.run_id.startswith(WHOLE_DAY)
    if is_in_run and (in_run := _rejected_earlier_in_run(review)):
        return Precedent(in_run, f"{in_run.decided_by} rejected a call to this tool earlier in this run.")
    if tool and tool.identity:
        # The lock lasts until this review is saved. So of two concurrent duplicates, the second sees the
        # first.
        locks.advisory_lock(f"identity {review.identity}")
        earlier = Review.objects.for_listing().order_by("-decided_at")
        twins = earlier.filter(identity=review.identity, execution__in=UNFINISHED)
        if twin := next((each for each in twins[:20] if not each.can_no_longer_run), None):
            state = "has an unknown outcome" if twin.execution == Execution.UNKNOWN else "is still in flight"
            return Precedent(twin, f"An earlier call about the same thing {state}.")
    return None
