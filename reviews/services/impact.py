"""How many open calls a change to the policy or to a tool affects."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain

from calls.models import Call, CallState
from core.db.transactions import atomic
from reviews import rows
from reviews.models import Execution, Review
from reviews.services import locking, rejudging

REJECTED, VOID, STRICTER, MOVED, JUDGED_AFRESH = "rejected", "void", "stricter", "moved", "judged afresh"
WORDING = {
    REJECTED: "{} refused",
    VOID: "{} no longer approved",
    STRICTER: "{} with stricter approval",
    MOVED: "{} to be approved anew, for another destination",
    JUDGED_AFRESH: "{} queued without a review, and now held to policy",
}

Finder = Callable[[], Iterator[str]]
_finders: list[Finder] = []


@dataclass
class Impact:
    counts: Counter[str] = field(default_factory=Counter)

    def __str__(self) -> str:
        total = self.counts.total()
        parts = [text.format(f"{self.counts[key]:,}") for key, text in WORDING.items() if self.counts[key]]
        said = f"This affects {total:,} open call{'' if total == 1 else 's'}"
        return f"{said}: {', '.join(parts)}." if parts else f"{said}."


def register(finder: Finder) -> Finder:
    """Register a function that yields one key of WORDING for each affected call."""
    _finders.append(finder)
    return finder


@contextmanager
def measured() -> Iterator[Impact]:
    """Count the calls that the change inside this block affects.

    They are counted before it commits, so none has been judged again yet.
    """
    impact = Impact()
    with atomic():
        with atomic():
            yield impact
        impact.counts.update(key for finder in _finders for key in finder())
        locking.job.hint()


@register
def _reviewed_calls() -> Iterator[str]:
    retried = Review.objects.filter(execution=Execution.CLAIMED, run_by_server=True)
    running = set(Call.objects.filter(state=CallState.RUNNING).values_list("owner_id", flat=True))
    for review in chain(rows.with_seats().open_calls().iterator(200), retried.iterator(200)):
        if (review.subject_id or str(review.pk)) in running:
            continue
        match None if review.can_no_longer_run else rejudging.assess(review):
            case rejudging.Refusal():
                yield REJECTED if review.is_pending else VOID
            case rejudging.Changes(has_moved=has_moved):
                yield MOVED if has_moved else STRICTER
