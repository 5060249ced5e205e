"""What a suggested rule can say about facts: a fact's own value, or an argument compared with facts."""

import operator
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import islice, permutations
from typing import Any, NamedTuple

from core import exactjson

MAX_FIELDS = 40
MAX_VALUE_CHARS = 100
MOST_COMPARED = 6  # Of the arguments, and of the facts. The number of comparisons grows with its cube.
RESERVED = re.compile(
    "true|false|null|in|as|break|const|continue|else|for|"
    "function|if|import|let|loop|package|namespace|return|var|void|while"
)

# An argument's name, or the path to a value in the facts.
Field = str | tuple[str, ...]
Values = Mapping[Field, Any]


class Comparison(NamedTuple):
    argument: str
    sign: str
    facts: Sequence[tuple[str, ...]]  # One, or two of which the second is subtracted.

    def __str__(self) -> str:
        return f"{in_cel(self.argument)} {self.sign} {' - '.join(map(in_cel, self.facts))}"

    def holds(self, values: Values) -> bool:
        left, *right = found = [values.get(self.argument), *map(values.get, self.facts)]
        if self.sign == "==" and isinstance(left, str):
            return left == right[0]
        if not all(map(_is_amount, found)):
            return False
        return SIGNS[self.sign](left, operator.sub(*right) if len(right) == 2 else right[0])


SIGNS: dict[str, Callable[[Any, Any], bool]] = {"<=": operator.le, ">=": operator.ge, "==": operator.eq}


def fields_of(facts: Mapping[str, Any] | None) -> dict[Field, Any]:
    """The short values that a rule can name. Lists are left out."""
    return dict(islice(_scalars(facts or {}, ()), MAX_FIELDS))


def in_cel(field: Field) -> str:
    root, path = ("args", [field]) if isinstance(field, str) else ("facts", list(field))
    return root + "".join(f".{key}" if _is_plain(key) else f"[{exactjson.dumps(key)}]" for key in path)


def candidates(calls: Sequence[Values], usable: Collection[Field]) -> Iterator[Comparison]:
    """The simplest first. Any two texts can be equal, but only `usable` numbers are compared by size."""
    arguments, facts = _commonest(calls, lambda field, value: field in usable and _is_amount(value))
    for argument in arguments:
        yield from (Comparison(argument, sign, [fact]) for fact in facts for sign in SIGNS)
        yield from (Comparison(argument, "<=", pair) for pair in permutations(facts, 2))
    arguments, facts = _commonest(calls, lambda field, value: isinstance(value, str))
    yield from (Comparison(argument, "==", [fact]) for argument in arguments for fact in facts)


def _commonest(
    calls: Sequence[Values], test: Callable[[Field, Any], bool]
) -> tuple[list[str], list[tuple[str, ...]]]:
    counts = Counter(field for values in calls for field, value in values.items() if test(field, value))
    fields = [field for field, _ in counts.most_common()]
    arguments = [field for field in fields if isinstance(field, str)]
    facts = [field for field in fields if isinstance(field, tuple)]
    return arguments[:MOST_COMPARED], facts[:MOST_COMPARED]


def _scalars(value: Any, path: tuple[str, ...]) -> Iterator[tuple[Field, Any]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _scalars(item, (*path, key))
    elif not isinstance(value, list) and len(str(value)) <= MAX_VALUE_CHARS:
        yield path, value


def _is_amount(value: Any) -> bool:
    return exactjson.is_number(value) and -(10**15) < value < 10**15


def _is_plain(key: str) -> bool:
    return key.isascii() and key.isidentifier() and not RESERVED.fullmatch(key)
