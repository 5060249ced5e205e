"""JSON that keeps key order and every digit, and never passes through a float."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from decimal import Decimal, InvalidOperation
from functools import cache, lru_cache
from itertools import chain, repeat
from typing import Any, NamedTuple, Self

import simplejson
from django.conf import settings
from simplejson.encoder import encode_basestring

from core.errors import Invalid, Path, dotted

MAX_NUMBER_CHARS = 1000
MAX_INDENTED_VALUES = 50_000
TOO_DEEP = "(nested too deeply to keep)"
LARGE = 100_000  # Characters of JSON.
NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")
UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
# Common typing mistakes, as patterns that match just before a syntax error.
SLIPS = {
    r"\A\s*`\Z": "Remove the ``` lines around it.",
    r"(?m)^[ \t]*//|(?<!\S)/\Z": "Remove the // comment.",
    r",\s*[\]}]\Z": "Remove the comma after the last item.",
    r"[\u201c\u201d]\Z": 'Use straight double quotes (").',
    r"(?m)(^|[:,]) ?\xa0|\xa0\Z": "Replace the no-break space (U+00A0) near there with a plain one.",
}
_SCALARS = (int, Decimal, type(None))


class Number(Decimal):
    """A decimal that is written back as it was spelled: 1.50 stays 1.50, and 1e3 stays 1e3."""

    __slots__ = ("spelling",)
    spelling: str

    def __new__(cls, spelling: str) -> Self:
        number = super().__new__(cls, spelling)
        number.spelling = spelling
        return number

    def __str__(self) -> str:
        return self.spelling

    __repr__ = __str__

    def __deepcopy__(self, memo: object) -> Self:
        return self


class _Unusable(NamedTuple):
    spelling: str
    reason: str


class _Pairs(list[tuple[str, Any]]):
    """The members of an object that repeats a key."""


def parse(text: str, *, escape: bool = False) -> Any:
    """Read JSON from outside, or raise Invalid with the place of the fault.

    `escape` is for the result of an action that has already happened: what would be refused
    (NaN, a repeated key, deep nesting) is kept as text instead.
    """
    try:
        tree = json.loads(
            text,
            parse_int=_number,
            parse_float=_number,
            parse_constant=lambda name: _Unusable(name, f"{name} is not a JSON number."),
            object_pairs_hook=_object,
        )
    except json.JSONDecodeError as error:
        message = f"Not valid JSON: {error.msg} (line {error.lineno}, column {error.colno})."
        raise Invalid(message + syntax_hint(text, error.pos), code="malformed_json") from None
    except RecursionError:
        raise too_deep(()) from None
    return _Checker(escape).checked(tree)


def syntax_hint(text: str, position: int) -> str:
    """Guess the mistake behind a syntax error, since the parser's message seldom names it."""
    near = text[max(position - 200, 0) : position + 1]
    return next((f" {advice}" for slip, advice in SLIPS.items() if re.search(slip, near)), "")


def loads(text: str) -> Any:
    """Read JSON that `dumps` wrote."""
    return _decoder(may_hold_minus_zero="-0" in text).decode(text)


def dumps(value: Any, *, indent: int | None = None) -> str:
    text = _encoder(indent).encode(value)
    # A lone surrogate has no UTF-8 form, and Python's escape for it is also JSON's.
    return text.encode("utf-8", "backslashreplace").decode()


def readable(value: Any) -> str:
    """Indented, unless that would multiply the size of something already too long to read."""
    text = dumps(value)
    return text if sum(map(text.count, ",[{")) > MAX_INDENTED_VALUES else dumps(value, indent=2)


def is_large(value: Any) -> bool:
    """Whether its JSON would be over about `LARGE` characters. It reads no more of it than that."""
    room, waiting = LARGE, [value]
    while waiting and room >= 0:
        item = waiting.pop()
        room -= 2 + (len(item) if isinstance(item, (str, list, dict)) else len(str(item)))
        if room >= 0 and isinstance(item, (list, dict)):
            waiting += [*item, *item.values()] if isinstance(item, dict) else item
    return room < 0


@cache
def _decoder(*, may_hold_minus_zero: bool) -> json.JSONDecoder:
    return json.JSONDecoder(parse_float=_decimal, parse_int=_integer if may_hold_minus_zero else int)


@cache
def _encoder(indent: int | None) -> simplejson.JSONEncoder:
    separators = (",", ": ") if indent else (",", ":")
    return simplejson.JSONEncoder(
        ensure_ascii=False,
        allow_nan=False,
        indent=indent,
        separators=separators,
        # Otherwise it asks every list and dict for `_asdict`, which takes most of its time.
        namedtuple_as_object=False,
        tuple_as_array=False,
        default=_untupled,
    )


def _untupled(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        return value._asdict()
    if isinstance(value, tuple):
        return list(value)
    raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")


def is_number(value: Any) -> bool:
    return isinstance(value, int | Decimal) and not isinstance(value, bool)


def same(left: Any, right: Any) -> bool:
    """Equality that ignores key order and compares numbers by value. True is not 1.

    The SDK has its own copy of this and of `differences`. A test holds the two to the same answers.
    """
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same(left[key], right[key]) for key in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def differences(before: Any, after: Any, path: Path = ()) -> Iterator[dict[str, Any]]:
    """Each change as `path`, `from` and `to`. An added value has no `from`, a removed one no `to`."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            if key not in after:
                yield {"path": _place((*path, key)), "from": before[key]}
            elif key not in before:
                yield {"path": _place((*path, key)), "to": after[key]}
            else:
                yield from differences(before[key], after[key], (*path, key))
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for index, (old, new) in enumerate(zip(before, after, strict=True)):
            if old is not new:
                yield from differences(old, new, (*path, index))
    elif not same(before, after):
        yield {"path": _place(path), "from": before, "to": after}


def _place(path: Path) -> str:
    place = ""
    for part in path:
        place += f"[{part}]" if isinstance(part, int) else f".{part}" if place else part
    return place


def digest(value: Any, *, salt: str = "") -> str:
    return hashlib.sha256((salt + dumps(value)).encode()).hexdigest()


def fingerprint(value: Any, *, spelling: Callable[[str], str] = str) -> str:
    """A digest that is equal for two values exactly when they are the `same`, with their texts respelled."""
    return hashlib.sha256(_canonical(value, spelling).encode("utf-8", "backslashreplace")).hexdigest()


def _canonical(value: Any, spelling: Callable[[str], str]) -> str:
    if isinstance(value, str):
        return encode_basestring(spelling(value))
    if isinstance(value, dict):
        members = [f"{encode_basestring(key)}:{_canonical(value[key], spelling)}" for key in sorted(value)]
        return "{" + ",".join(members) + "}" if members else "{}"
    if isinstance(value, list):
        return "[" + ",".join(map(_canonical, value, repeat(spelling))) + "]" if value else "[]"
    return _canonical_scalar(value) if isinstance(value, _SCALARS) else dumps(value)


@lru_cache(maxsize=4096, typed=True)
def _canonical_scalar(value: int | Decimal | None) -> str:
    if type(value) is int and value % 10:
        return f"{value}e0"
    if not is_number(value):
        return dumps(value)
    # Not normalize(), which would round to the context's precision.
    mantissa, _, exponent = f"{Decimal(value or 0):e}".partition("e")
    digits = mantissa.replace(".", "").rstrip("0")
    return f"{digits}e{int(exponent) + 1 - len(digits.lstrip('-'))}" if value else "0"


def leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Every scalar and every empty container, with its path."""
    if value and isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, key))
    else:
        yield path, value


def scalars(value: Any) -> Iterator[Any]:
    """Every key and scalar, in no order. Much quicker than `leaves` on a large value."""
    containers: list[Any] = [[value]]
    while containers:
        container = containers.pop()
        for item in chain(container, container.values()) if isinstance(container, dict) else container:
            if not isinstance(item, (list, dict)):
                yield item
            elif item:
                containers.append(item)


def storable(text: str) -> str:
    """Text for a plain text column, which cannot hold NUL or a lone surrogate."""
    return UNSTORABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def too_deep(path: Path) -> Invalid:
    limit = settings.SECONDKEY_MAX_JSON_DEPTH
    message = f"Nested deeper than the limit of {limit} levels (SECONDKEY_MAX_JSON_DEPTH)."
    return _refusal(path[:3], message, "too_deep")


# Numbers are immutable, so a list of a million 1.5s can share one.
_decimal = lru_cache(maxsize=4096)(Number)


def _integer(spelling: str) -> int | Number:
    return _decimal(spelling) if spelling == "-0" else int(spelling)


def _number(spelling: str) -> int | Number | _Unusable:
    if len(spelling) > MAX_NUMBER_CHARS:
        return _Unusable(spelling, f"A number may have at most {MAX_NUMBER_CHARS:,} characters.")
    try:
        return _integer(spelling) if spelling.lstrip("-").isdigit() else _decimal(spelling)
    except InvalidOperation:
        return _Unusable(spelling, "The number's exponent is out of range.")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any] | _Pairs:
    members = dict(pairs)
    return members if len(members) == len(pairs) else _Pairs(pairs)


class _Checker:
    """Goes through a parsed tree. It works in place, since a copy would double the memory."""

    def __init__(self, escape: bool) -> None:
        self.escape = escape
        self.path: list[str | int] = []
        self.max_depth = settings.SECONDKEY_MAX_JSON_DEPTH

    def checked(self, value: Any) -> Any:
        if isinstance(value, str):
            self._check_text(value)
        elif isinstance(value, _Unusable):
            self._refuse(value.reason, "invalid_number")
            return value.spelling
        elif isinstance(value, (list, dict)):
            if len(self.path) >= self.max_depth:
                if not self.escape:
                    raise too_deep(tuple(self.path))
                return TOO_DEEP
            if isinstance(value, _Pairs):
                value = self._without_repeats(value)
            if value:
                self._check_members(value)
        return value

    def _check_members(self, container: Any) -> None:
        self.path.append(0)
        for key, item in container.items() if isinstance(container, dict) else enumerate(container):
            self.path[-1] = key
            if isinstance(key, str):
                self._check_text(key)
            if not isinstance(item, _SCALARS):
                container[key] = self.checked(item)
        self.path.pop()

    def _without_repeats(self, pairs: _Pairs) -> dict[str, Any]:
        members: dict[str, Any] = {}
        for position, (key, value) in enumerate(pairs, start=1):
            while key in members:
                self._refuse("This key appears twice.", "duplicate_key", key)
                key = f"{key} (repeated, #{position})"
            members[key] = value
        return members

    def _check_text(self, text: str) -> None:
        if match := UNSTORABLE.search(text):
            what = "a NUL character" if match[0] == "\x00" else "a lone surrogate"
            self._refuse(f"Text may not hold {what} (U+{ord(match[0]):04X}).", "invalid_text")

    def _refuse(self, message: str, code: str, *below: str) -> None:
        if not self.escape:
            raise _refusal((*self.path, *below), message, code)


def _refusal(path: Path, message: str, code: str) -> Invalid:
    return Invalid.at(storable(dotted(path))[:500], message, code=code)
