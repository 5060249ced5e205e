"""Conditions such as `{{amount}} > 100 AND NOT {{customer.trusted}}`.

Values are never pasted into the text, and numbers are compared exactly. A condition that cannot be evaluated
is an error, not false, because the `if_false` path usually has no approval on it.
"""

import operator
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from core import exactjson, placeholders
from core.errors import Invalid

MAX_NESTING = 32
TOKEN = re.compile(
    r"""\s*(\{\{[^{}]*\}\}|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|-?[0-9][\w.]*(?:(?<=[eE])[+-][0-9]+)?"""
    r"|&&|\|\||[=!<>]=|<>|[=!<>()]|\w+|\S)",
    re.DOTALL,
)
SPELLINGS = {"and": "&&", "or": "||", "not": "!", "=": "==", "<>": "!="}
CONSTANTS = {"true": True, "false": False, "null": None}
ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


@dataclass(frozen=True)
class Operand:
    text: str
    template: Any


@dataclass(frozen=True)
class Operation:
    symbol: str
    parts: tuple["Operation | Operand", ...]


Node = Operation | Operand


def parse(condition: str) -> Node:
    parser = _Parser(TOKEN.findall(condition.strip()))
    tree = parser.either(0)
    if parser.tokens:
        raise Invalid(f'Did not expect "{parser.tokens[-1]}" there. Join comparisons with AND or OR.')
    return tree


def templates(node: Node) -> Iterator[Any]:
    if isinstance(node, Operand):
        yield node.template
    else:
        for part in node.parts:
            yield from templates(part)


def evaluate(node: Node, values: Mapping[str, Any]) -> bool:
    """Nothing short-circuits, so a fault on either side of an OR is found."""
    if isinstance(node, Operand):
        value = _value(node, values)
        if not isinstance(value, bool):
            raise Invalid(f"{node.text} is {_kind(value)}, not true or false. Compare it with something.")
        return value
    if node.symbol in ("&&", "||", "!"):
        results = [evaluate(part, values) for part in node.parts]
        return {"&&": all(results), "||": any(results), "!": not results[0]}[node.symbol]
    return _compare(node, values)


def _value(node: Node, values: Mapping[str, Any]) -> Any:
    return placeholders.render(node.template, values) if isinstance(node, Operand) else evaluate(node, values)


def _compare(node: Operation, values: Mapping[str, Any]) -> bool:
    left, right = (_value(part, values) for part in node.parts)
    names = [part.text if isinstance(part, Operand) else "(…)" for part in node.parts]
    is_null_test = node.symbol not in ORDERINGS and "null" in map(str.lower, names)
    if _kind(left) != _kind(right) and not is_null_test:
        raise Invalid(
            f"Cannot compare {names[0]}, which is {_kind(left)}, with {names[1]}, which is {_kind(right)}."
        )
    if node.symbol not in ORDERINGS:
        return exactjson.same(left, right) == (node.symbol == "==")
    if _kind(left) not in ("a number", "text"):
        raise Invalid(f"{names[0]} is {_kind(left)}, which {node.symbol} cannot order.")
    return ORDERINGS[node.symbol](left, right)


def _kind(value: Any) -> str:
    names = {bool: "true or false", str: "text", list: "a list", dict: "an object", type(None): "null"}
    return names.get(type(value), "a number")


class _Parser:
    def __init__(self, tokens: list[str]) -> None:
        self.tokens = tokens[::-1]

    def take(self, *symbols: str) -> str | None:
        symbol = SPELLINGS.get(self.tokens[-1].lower(), self.tokens[-1]) if self.tokens else None
        if symbol not in symbols:
            return None
        self.tokens.pop()
        return symbol

    def either(self, depth: int) -> Node:
        return self.joined("||", lambda: self.joined("&&", lambda: self.negation(depth)))

    def joined(self, symbol: str, part: Callable[[], Node]) -> Node:
        parts = [part()]
        while self.take(symbol):
            parts.append(part())
        return Operation(symbol, tuple(parts)) if len(parts) > 1 else parts[0]

    def negation(self, depth: int) -> Node:
        if depth > MAX_NESTING:
            raise Invalid(f"Nested deeper than {MAX_NESTING} levels.")
        if self.take("!"):
            return Operation("!", (self.negation(depth + 1),))
        left = self.operand(depth)
        symbol = self.take("==", "!=", *ORDERINGS)
        return Operation(symbol, (left, self.operand(depth))) if symbol else left

    def operand(self, depth: int) -> Node:
        if self.take("("):
            inner = self.either(depth + 1)
            if not self.take(")"):
                raise Invalid('A "(" is never closed.')
            return inner
        if not self.tokens:
            raise Invalid("It ends where a value should follow.")
        token = self.tokens.pop()
        if token.lower() in CONSTANTS:
            return Operand(token, CONSTANTS[token.lower()])
        if exactjson.NUMBER.fullmatch(token):
            return Operand(token, exactjson.parse(token))
        if len(token) > 1 and token[0] in "\"'":
            text = re.sub(r"""\\(["'\\])""", r"\1", token[1:-1])
        elif token.startswith("{{"):
            text = token
        else:
            raise Invalid(
                f'Did not expect "{token}". Write a value as {{{{step.field}}}}, a number, or text in quotes.'
            )
        placeholders.split(text)
        return Operand(token, text)
