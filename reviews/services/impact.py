"""How many open calls a change to the policy or to a tool affects."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from core.db.transactions import atomic
from reviews.models import Execution, Review
from reviews.services import rejudging

REJECTED, VOID, STRICTER, MOVED = "rejected", "void", "stricter", "moved"
WORDING = {
    REJECTED: "{} refused",
    VOID: "{} no longer approved",
    STRICTER: "{} with stricter approval",
    MOVED: "{} to be approved anew, for another destination",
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
    """A finder gives one key of WORDING for each affected call that it knows of."""
    _finders.append(finder)
    return finder


@contextmanager
def measured() -> Iterator[Impact]:
    """Make the change inside. The calls are counted before it commits, so before any is judged again."""
    impact = Impact()
    with atomic():
        with atomic():
            yield impact
        impact.counts.update(key for finder in _finders for key in finder())


@register
def _reviewed_calls() -> Iterator[str]:
    retried = Review.objects.filter(execution=Execution.CLAIMED, run_by_server=True)
    for review in (Review.objects.open_calls() | retried).iterator(200):
        match None if review.has_lapsed else rejudging.assess(review):
            case rejudging.Refusal():
                yield REJECTED if review.is_pending else VOID
            case rejudging.Changes(has_moved=has_moved):
                yield MOVED if has_moved else STRICTER
