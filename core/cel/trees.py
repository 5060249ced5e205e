"""Reading and rewriting a compiled expression.

The library gives it only as a protobuf message, described by cel/expr/syntax.proto in google/cel-spec. The
few field numbers below spare the server protobuf's runtime and generated code.
"""

from collections.abc import Callable, Iterator

# A message as (field number, value) pairs. A value is a number, bytes, or a message that has been read.
Node = list[tuple[int, "int | bytes | Node"]]

CONSTANT, NAME, SELECT, CALL, LIST, STRUCT, LOOP = range(3, 10)
# For each kind of message, the fields that hold other messages, with their kinds.
_NESTED: dict[str, dict[int, str]] = {
    "expr": {NAME: "name", SELECT: "select", CALL: "call", LIST: "list", STRUCT: "struct", LOOP: "loop"},
    "name": {},
    "select": {1: "expr"},
    "call": {1: "expr", 3: "expr"},
    "list": {1: "expr"},
    "struct": {2: "entry"},
    "entry": {3: "expr", 4: "expr"},
    "loop": dict.fromkeys([2, 4, 5, 6, 7], "expr"),
}
_PARSED = b"type.googleapis.com/cel.expr.ParsedExpr"


def read(serialized: bytes) -> Node:
    """The root of what `Expression.serialize` gave, whether it was type-checked or only parsed."""
    envelope = dict(_fields(serialized))
    root = dict(_fields(_as_bytes(envelope[2])))[2 if envelope[1] == _PARSED else 4]
    return _read(_as_bytes(root), "expr")


def write(root: Node) -> bytes:
    """For `Env.deserialize`."""
    return _write([(1, _PARSED), (2, [(2, root)])])


def rewritten(node: Node, change: Callable[[Node], Node], kind: str = "expr") -> Node:
    """A copy in which `change` has replaced each expression, the innermost first."""
    copy: Node = [
        (number, rewritten(value, change, _NESTED[kind][number]) if isinstance(value, list) else value)
        for number, value in node
    ]
    return change(copy) if kind == "expr" else copy


def expressions(node: Node, kind: str = "expr") -> Iterator[Node]:
    if kind == "expr":
        yield node
    for number, value in node:
        if isinstance(value, list):
            yield from expressions(value, _NESTED[kind][number])


def free_names(node: Node, kind: str = "expr", bound: frozenset[str] = frozenset()) -> Iterator[str]:
    if kind == "expr" and (name := name_of(node)) and name not in bound:
        yield name
    # A loop binds its variables and its accumulator, except in its range and its first value.
    inner = bound | {_text(node, number) for number in (1, 3, 8)} if kind == "loop" else bound
    for number, value in node:
        if isinstance(value, list):
            yield from free_names(value, _NESTED[kind][number], bound if number in (2, 4) else inner)


def name_of(expr: Node) -> str:
    """The variable that this expression is, or ""."""
    return _text(_part(expr, NAME), 1)


def call_of(expr: Node) -> tuple[str, list[Node]]:
    """The function that this expression calls, such as "_+_", with its arguments. "" if it is no call."""
    call = _part(expr, CALL)
    return _text(call, 2), [value for number, value in call if number == 3 and isinstance(value, list)]


def member_of(expr: Node) -> tuple[Node, str]:
    """For `a.b` and `a["b"]`: the expression `a`, and "b". Otherwise both are empty."""
    function, arguments = call_of(expr)
    if function == "_[_]" and isinstance(constant := dict(arguments[1]).get(CONSTANT), bytes):
        return arguments[0], _text(list(_fields(constant)), 6)
    select = _part(expr, SELECT)
    return _part(select, 1), _text(select, 2)


def is_list(expr: Node) -> bool:
    return LIST in dict(expr)


def _part(node: Node, number: int) -> Node:
    return value if isinstance(value := dict(node).get(number), list) else []


def _text(node: Node, number: int) -> str:
    return _as_bytes(dict(node).get(number, b"")).decode()


def _as_bytes(value: object) -> bytes:
    assert isinstance(value, bytes)
    return value


def _read(data: bytes, kind: str) -> Node:
    nested = _NESTED[kind]
    return [
        (number, _read(_as_bytes(value), nested[number]) if number in nested else value)
        for number, value in _fields(data)
    ]


def _fields(data: bytes) -> Iterator[tuple[int, int | bytes]]:
    position = 0
    while position < len(data):
        tag, position = _read_number(data, position)
        # Wire types: 0 is a number, 1 is eight bytes, and 2 is a length with that many bytes.
        value, position = (8, position) if tag & 7 == 1 else _read_number(data, position)
        if tag & 7:
            yield tag >> 3, data[position : position + value]
            position += value
        else:
            yield tag >> 3, value


def _read_number(data: bytes, position: int) -> tuple[int, int]:
    number = shift = 0
    while True:
        byte = data[position]
        number, shift, position = number | (byte & 0x7F) << shift, shift + 7, position + 1
        if byte < 0x80:
            return number, position


def _write(node: Node) -> bytes:
    pieces = []
    for number, value in node:
        if isinstance(value, int):
            pieces += [_write_number(number << 3), _write_number(value)]
        else:
            data = _write(value) if isinstance(value, list) else value
            pieces += [_write_number(number << 3 | 2), _write_number(len(data)), data]
    return b"".join(pieces)


def _write_number(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _write_number(number >> 7)
