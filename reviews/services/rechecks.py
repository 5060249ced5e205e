"""Fetching an approved call's watched facts again, just before it runs. The caller holds the lock."""

import logging
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from calls.models import Call
from calls.owners import Delay
from core.errors import Unavailable
from reviews.models import Review, VoidReason
from reviews.services.rejudging import Refusal
from tools.facts import fetching, watching
from tools.registry import tool_named

logger = logging.getLogger(__name__)

SHORTEST_PAUSE, LONGEST_PAUSE = timedelta(seconds=2), timedelta(minutes=1)


class FactsUnavailable(Unavailable):
    """It does not say why, since the agent reads it and a source's error can quote a fact."""

    code = "facts_unavailable"
    retry_after = 2

    def __init__(self) -> None:
        super().__init__("The server could not check that the call's facts are unchanged, so it has not run.")


def refusal(review: Review) -> Refusal | None:
    """Why its approval no longer holds. Raises FactsUnavailable, or `lookups.Needed` before any write."""
    tool = tool_named(review.tool) if review.facts else None
    if not (tool and (names := watching.names(tool, review.facts))):
        return None
    found = fetching.again(tool, review.arguments, review.facts, names)
    if watching.changed(tool, review.facts, found.values):
        review.later_facts = review.facts | found.values
        return Refusal(VoidReason.FACTS_CHANGED, "They were fetched again just before the call was to run.")
    if found.errors:
        logger.warning(
            "Review %s waits for facts that cannot be fetched: %s.", review.pk, ", ".join(found.errors)
        )
        raise FactsUnavailable
    return None


def delay_for(call: Call) -> Delay | None:
    """How long the server's own call waits for a source that is down. None once it has waited long enough."""
    waited = timezone.now() - call.queued_at
    if waited > settings.SECONDKEY_CLAIM_WINDOW:
        return None
    return Delay(is_stop=False, pause=min(max(waited / 4, SHORTEST_PAUSE), LONGEST_PAUSE))
