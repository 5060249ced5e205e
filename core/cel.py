"""CEL expressions over a call. All workarounds for the library are in this module."""

import math
import re
from collections.abc import Mapping
from decimal import Decimal
from functools import cache
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_strings

from core import exactjson

MAX_CHARS = 4000


class CelError(Exception):
    """An expression is wrong, or cannot be evaluated for these values."""


@cache
def _environment() -> cel.Env:
    text = dict.fromkeys(["tool", "agent", "on_behalf_of"], cel.Type.STRING)
    variables = {"args": cel.Type.DYN, "context": cel.Type.DYN, "now": cel.Type.TIMESTAMP, **text}
    return cel.NewEnv(variables=variables, extensions=[ext_strings.ExtStrings()])


class Bindings:
    """Variables for expressions. They are converted once, however many expressions read them."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        # A payload can hold a million values, so it is copied only if one of them must change.
        converted = {
            name: value if all(map(_is_usable, exactjson.scalars(value))) else _converted(value)
            for name, value in values.items()
        }
        self.activation = _environment().Activation(converted)


class Expression:
    def __init__(self, source: str, *, condition: bool = False) -> None:
        self.source = source
        if len(source) > MAX_CHARS:
            raise CelError(f"Longer than {MAX_CHARS:,} characters.")
        try:
            self._program = _environment().compile(source)
        except RuntimeError as error:
            raise CelError(_readable(str(error))) from None
        if condition and self._program.return_type() not in (cel.Type.BOOL, cel.Type.DYN):
            raise CelError("It must give true or false.")

    def value(self, bindings: Bindings) -> Any:
        try:
            result = self._program.eval(bindings.activation)
        except RuntimeError as error:
            raise CelError(_readable(str(error))) from None
        # An error comes back as a value, and its text is truthy.
        if result.type() == _ERROR:
            raise CelError(_readable(result.value()))
        return result.plain_value()

    def holds(self, bindings: Bindings) -> bool:
        value = self.value(bindings)
        if not isinstance(value, bool):
            raise CelError("It did not give true or false.")
        return value


_ERROR = cel.Type.ERROR


def _is_usable(scalar: Any) -> bool:
    if isinstance(scalar, str):
        return not exactjson.UNSTORABLE.search(scalar)
    return -(2**63) <= scalar < 2**64 if isinstance(scalar, int) else not isinstance(scalar, Decimal)


def _converted(value: Any) -> Any:
    if isinstance(value, str):
        return exactjson.storable(value)  # The library would cut a string at NUL.
    if isinstance(value, dict):
        return {_converted(key): _converted(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_converted(item) for item in value]
    return value if _is_usable(value) else _as_double(Decimal(value))


def _as_double(number: Decimal) -> float:
    # 100.000000000000000001 must not round to 100 and pass for "<= 100", so it moves to the next double.
    nearest = float(number)
    if math.isinf(nearest) or Decimal(repr(nearest)) == number:
        return nearest
    return math.nextafter(nearest, math.inf if number > Decimal(repr(nearest)) else -math.inf)


def _readable(message: str) -> str:
    first = re.sub(r"^[A-Z_]+: (ERROR: )?| \[[A-Z_]+\]$| \(in container ''\)", "", message.splitlines()[0])
    first = re.sub(r"<input>:(\d+):(\d+): ", r"At line \1, column \2: ", first)
    first = re.sub(r"No matching overloads found ?: ", "These types do not go together: ", first)
    return re.sub(r"Key not found in map ?: ", "There is no field ", first)[:300].rstrip(".") + "."
