"""Which fields a CEL expression reads, and its clauses, as its author spelled them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from core.errors import Path

ROOTS = ("args", "context", "facts")
EACH = -1  # In a path: any item of a list, or any key of an object.
LOOPS = {"all", "exists", "exists_one", "filter", "map"}
TOKEN = re.compile(
    r"""//[^\n]*
    | [bB]?[rR](?:"{3}.*?"{3}|'{3}.*?'{3}|"[^"]*"|'[^']*')
    | [bB]?(?:"{3}(?:\\.|.)*?"{3}|'{3}(?:\\.|.)*?'{3}|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')
    | \w+ | && | \|\| | \S""",
    re.VERBOSE | re.DOTALL,
)
PLAIN_KEY = re.compile(r"""(["'])([^\\"']*)\1""")


class Read(NamedTuple):
    path: Path  # Starts with one of ROOTS.
    is_guarded: bool  # The expression asks whether it is there.


def reads(source: str) -> list[Read]:
    tokens = [token for token in TOKEN.findall(source) if not token.startswith("//")]
    variables: dict[str, Path | None] = {root: (root,) for root in ROOTS}
    found, guards = [], set()
    for at, token in enumerate(tokens):
        before = tokens[max(at - 2, 0) : at]
        if token in LOOPS and before[-1:] == ["."] and tokens[at + 1 : at + 2] == ["("]:
            variables.setdefault(tokens[at + 2], None)
        start = variables.get(token)
        if start is None or before[-1:] == ["."]:
            continue
        path, end = _follow(start, tokens, at + 1)
        after = tokens[end : end + 4]
        if len(after) == 4 and after[0] == "." and after[1] in LOOPS:
            variables[after[3]] = (*path, EACH)
        if before == ["has", "("]:
            guards.add(path)
        elif before[-1:] == ["in"] and (key := PLAIN_KEY.fullmatch(before[0])):
            guards.add((*path, key[2]))
        found.append(path)
    return [
        Read(path, any(path[: len(guard)] == guard for guard in guards))
        for path in dict.fromkeys(found)
        if len(path) > 1
    ]


def _follow(path: Path, tokens: list[str], at: int) -> tuple[Path, int]:
    while True:
        match tokens[at : at + 3]:
            case [".", name, *rest] if rest != ["("]:
                path, at = (*path, name), at + 2
            case ["[", index, "]"] if index.isascii() and index.isdecimal():
                path, at = (*path, int(index)), at + 3
            case ["[", text, "]"] if key := PLAIN_KEY.fullmatch(text):
                path, at = (*path, key[2]), at + 3
            case _:
                return path, at


def clauses(source: str) -> Iterator[str]:
    """Split a condition into the parts that must all hold."""
    depth, cuts = 0, [0]
    for token in TOKEN.finditer(source):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if depth == 0 and token[0] in ("||", "?"):
            cuts = [0]
            break
        if depth == 0 and token[0] == "&&":
            cuts += token.span()
    cuts.append(len(source))
    for start, end in zip(cuts[::2], cuts[1::2], strict=True):
        yield source[start:end].strip()


def spelled(path: Path) -> str:
    parts = ("[]" if part == EACH else f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)
    return "".join(parts).removeprefix(".")
