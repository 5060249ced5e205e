"""CEL expressions, by default over a call. All workarounds for the library are in this package."""

import math
import re
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_strings

from core import exactjson
from core.cel import arithmetic, trees

MAX_CHARS = 4000
# CEL's own names, which no variable can have.
TYPE_NAMES = {"bool", "bytes", "double", "dyn", "int", "list", "map", "null_type", "string", "type", "uint"}

Names = frozenset[str] | None  # Of the variables, each of any type. None means those of a call.


class CelError(Exception):
    """An expression is wrong, or cannot be evaluated for these values."""


def _new_environment(names: Names, **options: Any) -> cel.Env:
    text = dict.fromkeys(["tool", "agent", "on_behalf_of"], cel.Type.STRING)
    payloads = dict.fromkeys(["args", "context", "facts"], cel.Type.DYN)
    of_call = {**payloads, **text, "now": cel.Type.TIMESTAMP}
    variables = of_call if names is None else dict.fromkeys(names, cel.Type.DYN)
    return cel.NewEnv(variables=variables, extensions=[ext_strings.ExtStrings()], **options)


@lru_cache(maxsize=256)
def _environment(names: Names) -> cel.Env:
    return _new_environment(names, functions=arithmetic.exact_functions())


@lru_cache(maxsize=256)
def _type_checker(names: Names) -> cel.Env:
    """It accepts arithmetic on numbers of two kinds, and cannot evaluate anything."""
    return _new_environment(names, config=arithmetic.without_operators(), functions=arithmetic.operators())


def variables_in(source: str) -> frozenset[str]:
    """The names that an expression reads, apart from those that its macros bind."""
    _check_length(source)
    try:
        tree = trees.read(_environment(frozenset()).compile(source, disable_check=True).serialize())
    except RuntimeError as error:
        raise CelError(_readable(str(error))) from None
    return frozenset(trees.free_names(tree)) - TYPE_NAMES


def _check_length(source: str) -> None:
    if len(source) > MAX_CHARS:
        raise CelError(f"Longer than {MAX_CHARS:,} characters.")


class Bindings:
    """Variables for expressions. They are converted once, however many expressions read them."""

    def __init__(self, values: Mapping[str, Any], names: Names = None) -> None:
        # A payload can hold a million values, so it is copied only if one of them must change.
        converted = {
            name: value if all(map(_is_usable, exactjson.scalars(value))) else _converted(value)
            for name, value in values.items()
        }
        self.activation = _environment(names).Activation(converted)


class Expression:
    def __init__(self, source: str, *, condition: bool = False, names: Names = None) -> None:
        self.source, self.names = source, names
        _check_length(source)
        try:
            if re.search(r"facts|double|[-+*/]", source):
                checked = _type_checker(names).compile(source)
                tree = trees.read(checked.serialize())
                self._program = _program(source, tree, names)
            else:  # Most rules need no tree, and a policy can have thousands.
                self._program = checked = _environment(names).compile(source)
                tree = []
        except RuntimeError as error:
            raise CelError(_readable(str(error))) from None
        may_be_true = checked.return_type() in (cel.Type.BOOL, cel.Type.DYN)
        if condition and (not may_be_true or arithmetic.is_never_true(tree)):
            raise CelError("It must give true or false.")
        members = map(trees.member_of, trees.expressions(tree))
        # The names of the facts that it reads.
        self.facts = frozenset(name for holder, name in members if name and trees.name_of(holder) == "facts")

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


def _program(source: str, tree: trees.Node, names: Names) -> cel.Expression:
    try:
        return _environment(names).deserialize(trees.write(trees.rewritten(tree, arithmetic.made_exact)))
    except RuntimeError:
        # The library cannot read back a chain of over 20 operators, which therefore stays plain CEL.
        return _environment(names).compile(source, disable_check=True)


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
    first = re.sub(r'No value with name (".*") found in Activation', r"\1 has no value here", first)
    first = first.replace("Iteration budget exceeded", "Macros such as exists can take 9,999 turns in all")
    first = arithmetic.in_own_words(first)
    return re.sub(r"Key not found in map ?: ", "There is no field ", first)[:300].rstrip(".") + "."
