"""Arithmetic that works for money.

CEL refuses `84.20 - 0` as unlike types, and finds `0.1 + 0.2 > 0.3`. Its operators cannot be replaced, so
each one is rewritten to call `_calculate` if an operand is a double. Other operands keep CEL's own operator.
"""

import math
import operator
from decimal import Context, Decimal, DecimalException, Inexact, localcontext
from functools import cache, partial
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings

from core.cel import trees

OPERATORS = {"_+_": operator.add, "_-_": operator.sub, "_*_": operator.mul, "_/_": operator.truediv}
DIGITS = 15  # A double holds any decimal of up to this many digits.
_EXACT = Context(prec=2 * DIGITS, traps=[Inexact])

_T = cel.Type
_NUMBERS = [_T.INT, _T.UINT, _T.DOUBLE]
_WITH_A_DOUBLE = [[a, b] for a in _NUMBERS for b in _NUMBERS if _T.DOUBLE in (a, b)]
_TEMPLATE = """cel.bind(pair, [LEFT, RIGHT],
    type(pair[0]) == double || type(pair[1]) == double ? {name}(pair[0], pair[1]) : pair[0] {sign} pair[1])"""
# The left type, the right type and the result, for operands that are not numbers.
_OTHER_TYPES = {
    "_+_": [
        *([each] * 3 for each in (_T.STRING, _T.BYTES, _T.DURATION, _T.List(_T.DYN))),
        [_T.TIMESTAMP, _T.DURATION, _T.TIMESTAMP],
        [_T.DURATION, _T.TIMESTAMP, _T.TIMESTAMP],
    ],
    "_-_": [
        [_T.DURATION] * 3,
        [_T.TIMESTAMP, _T.DURATION, _T.TIMESTAMP],
        [_T.TIMESTAMP, _T.TIMESTAMP, _T.DURATION],
    ],
}


def without_operators() -> cel.EnvConfig:
    excluded = ", ".join(f'{{name: "{name}"}}' for name in [*OPERATORS, "double"])
    return cel.NewEnvConfigFromYaml(f"stdlib: {{exclude_functions: [{excluded}]}}")


def operators() -> list[cel.FunctionDecl]:
    """For the type checker. With DYN for decimals, it takes `price * 1.2 <= 500` and `double(x) <= 500`."""
    numbers = [[_T.INT] * 3, [_T.UINT] * 3, *([*pair, _T.DYN] for pair in _WITH_A_DOUBLE)]
    double = _declared("double", [[each, _T.DYN] for each in (*_NUMBERS, _T.STRING)])
    return [double, *(_declared(name, numbers + _OTHER_TYPES.get(name, [])) for name in OPERATORS)]


def exact_functions() -> list[cel.FunctionDecl]:
    signatures = [[*pair, _T.DOUBLE] for pair in _WITH_A_DOUBLE]
    return [
        _declared(_exact_name(name), signatures, impl=partial(_calculate, function))
        for name, function in OPERATORS.items()
    ]


def is_operation(expr: trees.Node) -> bool:
    function, operands = trees.call_of(expr)
    # Macros such as map() join lists, which CEL does quickly only in their usual form.
    return function in OPERATORS and not any(map(trees.is_list, operands))


def is_never_true(expr: trees.Node) -> bool:
    """The type checker cannot tell, since these give DYN."""
    return is_operation(expr) or trees.call_of(expr)[0] == "double"


def made_exact(expr: trees.Node) -> trees.Node:
    if not is_operation(expr):
        return expr
    function, (left, right) = trees.call_of(expr)
    operands = {"LEFT": left, "RIGHT": right}
    return trees.rewritten(_template(function), lambda each: operands.get(trees.name_of(each), each))


def in_own_words(message: str) -> str:
    """An error, with the operators as their author wrote them."""
    for name in OPERATORS:
        message = message.replace(f"{_exact_name(name)}(", f"{name}(")
    return message


def _declared(name: str, signatures: list[list[cel.Type]], **impl: Any) -> cel.FunctionDecl:
    numbered = enumerate(signatures)
    return cel.FunctionDecl(name, [cel.Overload(f"{name}{n}", t[-1], t[:-1], **impl) for n, t in numbered])


def _exact_name(name: str) -> str:
    return f"exact_{OPERATORS[name].__name__}"


@cache
def _template(name: str) -> trees.Node:
    source = _TEMPLATE.format(name=_exact_name(name), sign=name.strip("_"))
    parser = cel.NewEnv(extensions=[ext_bindings.ExtBindings()])
    return trees.read(parser.compile(source, disable_check=True).serialize())


def _calculate(function: Any, left: float, right: float) -> float:
    """In decimal, if both operands and the result are exact there. Otherwise as doubles, as CEL does."""
    if function is operator.truediv and not right:
        return left * math.copysign(math.inf, right)
    decimals = [Decimal(repr(left)), Decimal(repr(right))]
    if all(each.is_finite() and len(each.normalize().as_tuple().digits) <= DIGITS for each in decimals):
        try:
            with localcontext(_EXACT):
                return float(function(*decimals))
        except DecimalException:
            pass
    return float(function(left, right))
