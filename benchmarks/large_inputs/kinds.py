"""Each kind of large input, as a function of its size in bytes."""

from core.exactjson import Number

WORKFLOWS = {
    "repeat": {"steps": [{"id": "a", "type": "approval", "data": {"x": ["{{workflow.input.x}}"] * 200}}]},
    "show": {"steps": [{"id": "a", "type": "approval", "data": {"x": "{{workflow.input.x}}"}}]},
    "output": {
        "steps": [
            {"id": "a", "type": "conditional", "condition": "1 == 1", "if_true": "b"},
            {"id": "b", "type": "tool", "tool_name": "clock"},
        ],
        "output": "{{workflow.input.x}}" * 200,
    },
}
CONFIGURATION = {
    "agents": [{"name": "bystander"}],
    "tools": [
        {"name": "unique", "schema": {"properties": {"rows": {"uniqueItems": True}}}},
        {"name": "texts", "schema": {"properties": {"rows": {"items": {"type": "string"}}}}},
        {"name": "pay", "secret_fields": ["rows.iban"]},
        {"name": "clock", "runs": {"python": "steps:now"}},
    ],
    "policy": {
        "rules": [
            {
                "name": "all",
                "tools": ["refund", "unique", "texts", "pay"],
                "when": "!has(args.nothing)",
                "effect": "review",
                "urgent": True,
                "approvers": {"reviewers": 1},
            },
        ]
    },
    "workflows": [{"name": name, "definition": definition} for name, definition in WORKFLOWS.items()],
}


def _call(tool="refund", **arguments):
    return {"tool": tool, "arguments": arguments}


def _nested(value, levels):
    return [_nested(value, levels - 1)] if levels else value


def _secrets(size):
    ibans = [f"DE{n * 7919:020d}"[::-1] for n in range(size // 64)]
    return _call("pay", rows=[{"iban": iban} for iban in ibans]) | {
        "context": [f"to {each}" for each in ibans]
    }


def _doubling_schema(size):
    levels = size // 100_000
    twice = {f"a{n}": {"allOf": [{"$ref": f"#/$defs/a{n + 1}"}] * 2} for n in range(levels)}
    return {"$defs": twice | {f"a{levels}": {"type": "object"}}, "$ref": "#/$defs/a0"}


PROPOSALS = {
    "Unique objects": lambda size: _call("unique", rows=[{"n": n} for n in range(size // 13)]),
    "A schema that refers to itself": lambda size: (
        _call(a=1)
        | {"edit_schema": {"allOf": [{"$ref": "#"}] * (size // 400), "description": "x" * (size * 9 // 10)}}
    ),
    "Hidden characters": lambda size: _call(text="\x7f" * size),
    "Look-alike letters": lambda size: _call(text="a\u0430 " * (size // 4)),
    "A pile of accents": lambda size: _call(text="a" + "\u0301\u0316" * (size // 4)),
    "Markup": lambda size: _call(text="<'&" * (size // 3)),
    "Digits, deeply nested": lambda size: _call(rows=_nested([1] * (size // 2), 60)),
    "Decimals": lambda size: _call(rows=[Number(f"{n}.5") for n in range(size // 9)]),
    "Empty objects": lambda size: _call(rows=[{}] * (size // 3)),
    "A long key over many values": lambda size: _call(**{"k" * (size // 2): [1] * (size // 4)}),
    "Secrets, repeated in the context": _secrets,
}
REFUSED = {
    "Every item wrong": lambda size: _call("texts", rows=[1] * (size // 2)),
}
EDITED = {
    "A schema that doubles 40 times": lambda size: _call(a=1) | {"edit_schema": _doubling_schema(size)},
}
