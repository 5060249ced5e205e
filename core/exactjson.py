"""JSON that keeps key order and every digit, and never passes through a float."""

import hashlib
import json
import re
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from functools import cache
from typing import Any, NamedTuple, Self

import simplejson
from django.conf import settings

from core.errors import Invalid, Path, dotted

MAX_NUMBER_CHARS = 1000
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
    """An object's members before they are checked for repeats."""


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
            object_pairs_hook=_Pairs,
        )
    except json.JSONDecodeError as error:
        message = f"Not valid JSON: {error.msg} (line {error.lineno}, column {error.colno})."
        raise Invalid(message + syntax_hint(text, error.pos), code="malformed_json") from None
    except RecursionError:
        raise too_deep(()) from None
    return _checked(tree, (), escape)


def syntax_hint(text: str, position: int) -> str:
    """Guess the mistake behind a syntax error, since the parser's message seldom names it."""
    near = text[max(position - 200, 0) : position + 1]
    return next((f" {advice}" for slip, advice in SLIPS.items() if re.search(slip, near)), "")


def loads(text: str) -> Any:
    """Read JSON that `dumps` wrote."""
    return json.loads(text, parse_float=Number, parse_int=_integer)


def dumps(value: Any, *, indent: int | None = None) -> str:
    text = _encoder(indent).encode(value)
    # A lone surrogate has no UTF-8 form, and Python's escape for it is also JSON's.
    return text.encode("utf-8", "backslashreplace").decode()


@cache
def _encoder(indent: int | None) -> simplejson.JSONEncoder:
    separators = (",", ": ") if indent else (",", ":")
    return simplejson.JSONEncoder(ensure_ascii=False, allow_nan=False, indent=indent, separators=separators)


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


def differences(before: Any, after: Any, path: str = "") -> Iterator[dict[str, Any]]:
    """Each change as `path`, `from` and `to`. An added value has no `from`, a removed one no `to`."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            place = f"{path}.{key}" if path else key
            if key not in after:
                yield {"path": place, "from": before[key]}
            elif key not in before:
                yield {"path": place, "to": after[key]}
            else:
                yield from differences(before[key], after[key], place)
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for index, (old, new) in enumerate(zip(before, after, strict=True)):
            yield from differences(old, new, f"{path}[{index}]")
    elif not same(before, after):
        yield {"path": path, "from": before, "to": after}


def digest(value: Any, *, salt: str = "") -> str:
    return hashlib.sha256((salt + dumps(value)).encode()).hexdigest()


def fingerprint(value: Any) -> str:
    """A digest that is equal for two values exactly when they are the `same`."""
    return digest(_canonical(value))


def _canonical(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _canonical(value[key]) for key in sorted(value)}
    if isinstance(value, list):
        return [_canonical(item) for item in value]
    if not is_number(value):
        return value
    # Not normalize(), which would round to the context's precision.
    sign, digits, exponent = Decimal(value).as_tuple()
    kept = "".join(map(str, digits)).rstrip("0")
    return simplejson.RawJSON(f"{'-' * sign}{kept}e{int(exponent) + len(digits) - len(kept)}") if kept else 0


def leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Every scalar and every empty container, with its path."""
    if value and isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, key))
    else:
        yield path, value


def storable(text: str) -> str:
    """Text for a plain text column, which cannot hold NUL or a lone surrogate."""
    return UNSTORABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def too_deep(path: Path) -> Invalid:
    limit = settings.SECONDKEY_MAX_JSON_DEPTH
    message = f"Nested deeper than the limit of {limit} levels (SECONDKEY_MAX_JSON_DEPTH)."
    return _refusal(path[:3], message, "too_deep")


def _integer(spelling: str) -> int | Number:
    return Number(spelling) if spelling == "-0" else int(spelling)


def _number(spelling: str) -> int | Number | _Unusable:
    if len(spelling) > MAX_NUMBER_CHARS:
        return _Unusable(spelling, f"A number may have at most {MAX_NUMBER_CHARS:,} characters.")
    try:
        return _integer(spelling) if spelling.lstrip("-").isdigit() else Number(spelling)
    except InvalidOperation:
        return _Unusable(spelling, "The number's exponent is out of range.")


def _checked(value: Any, path: Path, escape: bool) -> Any:
    if isinstance(value, str):
        if not escape:
            _check_text(value, path)
    elif isinstance(value, _Unusable):
        if not escape:
            raise _refusal(path, value.reason, "invalid_number")
        return value.spelling
    elif isinstance(value, list):
        if len(path) >= settings.SECONDKEY_MAX_JSON_DEPTH:
            if not escape:
                raise too_deep(path)
            return "(nested too deeply to keep)"
        if isinstance(value, _Pairs):
            return _checked_object(value, path, escape)
        return [_checked(item, (*path, index), escape) for index, item in enumerate(value)]
    return value


def _checked_object(pairs: _Pairs, path: Path, escape: bool) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for position, (key, value) in enumerate(pairs, start=1):
        if not escape:
            _check_text(key, (*path, key))
        while key in members:
            if not escape:
                raise _refusal((*path, key), "This key appears twice.", "duplicate_key")
            key = f"{key} (repeated, #{position})"
        members[key] = _checked(value, (*path, key), escape)
    return members


def _check_text(text: str, path: Path) -> None:
    if match := UNSTORABLE.search(text):
        what = "a NUL character" if match[0] == "\x00" else "a lone surrogate"
        raise _refusal(path, f"Text may not hold {what} (U+{ord(match[0]):04X}).", "invalid_text")


def _refusal(path: Path, message: str, code: str) -> Invalid:
    return Invalid.at(storable(dotted(path))[:500], message, code=code)
