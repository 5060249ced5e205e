"""Finding a boundary in past decisions: people approve the calls inside it, and often object to those
outside.
"""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import date
from decimal import Decimal
from itertools import groupby
from typing import Any, NamedTuple

from core import exactjson
from insights import comparisons
from insights.comparisons import Comparison, Field

Z = 2.58  # 99%, since many fields and cuts are tried.
MAX_RISK = 0.05
CONTRAST = 3
MIN_FOR_A_VALUE = 20
MAX_VALUES = 20
COMPARED_ON = 1000  # Decisions on which every comparison is tried. Only the best is tried on all.
IDENTIFIER = re.compile(r"(?i:^|_|-)(?i:id|number|no|key)$|[a-z]I[dD]$")


class Decision(NamedTuple):
    arguments: dict[Any, Any]  # With its facts; see `comparisons.Field`.
    objected: bool  # Rejected, or changed before it was approved.
    agent: str
    day: date


class Tally(NamedTuple):
    total: int
    objections: int

    @classmethod
    def of(cls, decisions: Collection[Decision]) -> "Tally":
        return cls(len(decisions), sum(decision.objected for decision in decisions))

    def without(self, part: "Tally") -> "Tally":
        return Tally(self.total - part.total, self.objections - part.objections)

    def bound(self, sign: int) -> float:
        """Wilson's upper (1) or lower (-1) bound on the true share of objections."""
        total, objections = self
        if not total:
            return max(sign, 0)
        spread = Z * math.sqrt(objections * (total - objections) / total + Z * Z / 4)
        return (objections + Z * Z / 2 + sign * spread) / (total + Z * Z)

    def log_likelihood(self) -> float:
        counts = (self.objections, self.total - self.objections)
        return sum(count * math.log(count / self.total) for count in counts if count)


class Boundary(NamedTuple):
    field: Field
    inside: list[Decision]
    span: tuple[int | Decimal, int | Decimal] | None = None
    values: Sequence[str | bool] = ()
    comparison: Comparison | None = None  # Of `field` with facts.


def find(decisions: list[Decision], *, ignoring: Collection[str] = ()) -> Boundary | None:
    """The clean boundary that covers the most decisions, if there is one."""
    everything = Tally.of(decisions)
    by_field: dict[Field, list[Decision]] = defaultdict(list)
    for decision in decisions:
        for field in decision.arguments:
            by_field[field].append(decision)
    common = {
        field: having
        for field, having in by_field.items()
        if len(having) >= MIN_FOR_A_VALUE and _is_usable(field, ignoring, bool(everything.objections))
    }
    spans = [span for field, having in common.items() for span in _spans(field, having)]
    sets = [found for field, having in common.items() for found in _sets(field, having)]
    # Where nobody ever objects, "currency is EUR" would fit too, and would let any amount through.
    candidates = spans + sets if everything.objections or not spans else spans
    if everything.objections:
        candidates += _comparisons(decisions, common)
    clean = [each for each in candidates if _is_clean(Tally.of(each.inside), everything)]
    return max(clean, key=lambda each: len(each.inside), default=None)


def _is_usable(field: Field, ignoring: Collection[str], has_objections: bool) -> bool:
    if isinstance(field, str):
        return field not in ignoring and field.isprintable() and not IDENTIFIER.search(field)
    # Where nobody ever objects, a rule on a fact alone would let any amount through.
    is_secret = any(f"facts.{'.'.join(field[:end])}" in ignoring for end in range(1, len(field) + 1))
    return (
        has_objections
        and not is_secret
        and "".join(field).isprintable()
        and _is_usable(field[-1], ignoring, True)
    )


def _comparisons(decisions: list[Decision], usable: Collection[Field]) -> Iterator[Boundary]:
    """The one comparison of an argument with facts that best explains the objections."""
    sample = decisions[:: math.ceil(len(decisions) / COMPARED_ON)]
    whole = Tally.of(sample)

    def fit(comparison: Comparison) -> float:
        inside = Tally.of([each for each in sample if comparison.holds(each.arguments)])
        is_safer = inside.objections * whole.total < whole.objections * inside.total
        return inside.log_likelihood() + whole.without(inside).log_likelihood() if is_safer else -math.inf

    if best := max(
        comparisons.candidates([each.arguments for each in sample], usable), key=fit, default=None
    ):
        inside = [each for each in decisions if best.holds(each.arguments)]
        approved = [each.arguments[best.argument] for each in inside if not each.objected]
        span = (
            (min(approved), max(approved)) if approved and all(map(exactjson.is_number, approved)) else None
        )
        yield Boundary(best.argument, inside, span=span, comparison=best)


def _is_clean(inside: Tally, everything: Tally) -> bool:
    stands_out = everything.without(inside).bound(-1) > CONTRAST * inside.bound(1)
    return inside.bound(1) <= MAX_RISK and (stands_out or not everything.objections)


def _spans(field: Field, having: list[Decision]) -> Iterator[Boundary]:
    """The one cut that best explains the objections, with either of its sides as the inside."""

    def value(decision: Decision) -> Any:
        return decision.arguments[field]

    ordered = sorted(
        (each for each in having if exactjson.is_number(value(each)) and abs(value(each)) < 10**15), key=value
    )
    whole, below = Tally.of(ordered), Tally(0, 0)
    cuts = []
    for _, equal in groupby(ordered, value):
        step = Tally.of(list(equal))
        below = Tally(below.total + step.total, below.objections + step.objections)
        cuts.append((below.log_likelihood() + whole.without(below).log_likelihood(), below.total))
    cut = max(cuts, default=(0, 0))[1]
    for side in (ordered[:cut], ordered[cut:]):
        # The span ends at values that people really approved.
        if approved := [value(each) for each in side if not each.objected]:
            low, high = approved[0], approved[-1]
            yield Boundary(field, [each for each in side if low <= value(each) <= high], span=(low, high))


def _sets(field: Field, having: list[Decision]) -> Iterator[Boundary]:
    by_value = defaultdict(list)
    for decision in having:
        value = decision.arguments[field]
        if isinstance(value, bool) or (isinstance(value, str) and value.isprintable() and len(value) <= 100):
            by_value[value].append(decision)
    safe = [
        value
        for value, same in sorted(by_value.items(), key=lambda item: -len(item[1]))
        if len(same) >= MIN_FOR_A_VALUE and Tally.of(same).objections <= MAX_RISK * len(same)
    ][:MAX_VALUES]
    if safe:
        yield Boundary(
            field, [each for value in safe for each in by_value[value]], values=sorted(safe, key=str)
        )
