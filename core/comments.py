"""Keeping the comments of a YAML document, which parsing drops."""

import re
import textwrap
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from core import documents, exactjson
from core.errors import Invalid, Path

COMMENT = re.compile(r"(?:^|(?<=\s))#.*", re.MULTILINE)
LINE_BREAK = re.compile("[\n\x85\u2028\u2029]")  # The parser counts each of these as a new line.
# An item of a list is known by one of these keys, so that its comments follow it when it moves.
IDENTIFYING_KEYS = ("name", "id")


class _Member(NamedTuple):
    path: Path
    start: yaml.Mark  # Of its key, if it has one.
    node: yaml.Node


def tidy(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")).strip("\n").rstrip() + "\n"


def found_in(text: str) -> list[str]:
    root = _compose(text)
    return [comment for _, comment in _comments(text, list(_members(root)))] if root else []


def differ(stored: str, given: str) -> bool:
    """Whether `given` replaces comments. A version from before comments were kept has no stored text."""
    return bool(stored and given) and found_in(stored) != found_in(given)


def rewrite(text: str, value: Any) -> str:
    """Return YAML for `value`, with the comments that `text` has on the same parts. Empty if it has none."""
    root = _compose(text)
    return _with_comments(value, _by_path(text, list(_members(root)))) if root else ""


def nested(text: str, key: str, value: Any) -> str:
    """Return `text` as the value of `key` in a larger document. Empty if it cannot simply be indented."""
    indented = f"{key}:\n{textwrap.indent(text, '  ')}"
    return indented if text and _reads_as(indented, {key: value}) else ""


class Source:
    """A file's text, from which parts are cut with their comments."""

    def __init__(self, text: str) -> None:
        self.text = tidy(text)
        root = _compose(self.text)
        members = list(_members(root)) if root else []
        self.members = {each.path: each for each in members}
        self.notes = _by_path(self.text, members) if members else {}

    def part(self, path: Path, value: Any, *, with_heading: bool = False) -> str:
        """Return the text of the part that reads as `value`, or nothing if it has no comments to keep.

        `with_heading` adds the comments that open the file.
        """
        member = self.members.get(path)
        if member is None:
            return ""
        own = {key[len(path) :]: said for key, said in self.notes.items() if key[: len(path)] == path}
        heading = self.notes.get((), []) if with_heading and path else []
        if _reads_as(cut := self._cut(member, heading), value):
            return cut if found_in(cut) else ""
        # It uses an anchor from another part, or shares its lines with one.
        return _with_comments(value, own | {(): [*heading, *own.get((), [])]})

    def _cut(self, member: _Member, heading: list[str]) -> str:
        if not member.path:
            return self.text
        lines, first, indent = LINE_BREAK.split(self.text), member.start.line, member.start.column
        above, below = first, first + 1
        while above and lines[above - 1].startswith(" " * indent + "#"):
            above -= 1
        while below < len(lines) and (_is_blank_or_comment(lines[below]) or _indent(lines[below]) > indent):
            below += 1
        # A comment that is not indented is about whatever comes next.
        while below > first + 1 and (not lines[below - 1].strip() or _indent(lines[below - 1]) <= indent):
            below -= 1
        body = lines[first + 1 : below]
        depth = min((_indent(line) for line in body if not _is_blank_or_comment(line)), default=0)
        opening = [line.strip() for line in lines[above:first]] + COMMENT.findall(lines[first])
        kept = [*(line for line in heading if line not in opening), *opening]
        return tidy("\n".join([*kept, *(line[min(depth, _indent(line)) :] for line in body)]))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def _is_blank_or_comment(line: str) -> bool:
    return line.lstrip()[:1] in ("", "#")


def _compose(text: str) -> yaml.Node | None:
    try:
        return yaml.compose(text, yaml.BaseLoader) if "#" in text else None
    except yaml.YAMLError:  # JSON that is indented with tabs is not YAML.
        return None


def _reads_as(text: str, value: Any) -> bool:
    try:
        return exactjson.dumps(documents.parse(text)) == exactjson.dumps(value)
    except Invalid:
        return False


def _members(root: yaml.Node) -> Iterator[_Member]:
    """Yield every part in the order of the text. An alias is not followed."""
    seen, waiting = set(), [_Member((), root.start_mark, root)]
    while waiting:
        member = waiting.pop()
        if id(member.node) not in seen:
            seen.add(id(member.node))
            yield member
            waiting += reversed(list(_children(member)))


def _children(parent: _Member) -> Iterator[_Member]:
    if isinstance(parent.node, yaml.MappingNode):
        for key, node in parent.node.value:
            yield _Member((*parent.path, str(key.value)), key.start_mark, node)
    elif isinstance(parent.node, yaml.SequenceNode):
        for index, node in enumerate(parent.node.value):
            pairs = node.value if isinstance(node, yaml.MappingNode) else []
            name = next((str(value.value) for key, value in pairs if key.value in IDENTIFYING_KEYS), index)
            yield _Member((*parent.path, name), node.start_mark, node)


def _comments(text: str, members: list[_Member]) -> Iterator[tuple[int, str]]:
    """Yield each comment with its line. A # inside a value is none."""
    position = line = 0
    values = [each.node for each in members if isinstance(each.node, yaml.ScalarNode)]
    spans = sorted((node.start_mark.index, node.end_mark.index) for node in values)
    counted = 0
    for start, end in [*spans, (len(text), len(text))]:
        for match in COMMENT.finditer(text, position, start):
            line, counted = line + len(LINE_BREAK.findall(text, counted, match.start())), match.start()
            yield line, match[0].rstrip()
        position = end


def _by_path(text: str, members: list[_Member]) -> dict[Path, list[str]]:
    """Give each comment to the part that starts on its line, or else to the next one."""
    starting: dict[int, Path] = {}
    for member in members[1:]:
        starting.setdefault(member.start.line, member.path)
    lines = sorted(starting)
    notes = defaultdict(list)
    for line, comment in _comments(text, members):
        after = bisect_right(lines, line - 1)
        is_loose = after == len(lines) or line < lines[0]
        notes[() if is_loose else starting[lines[after]]].append(comment)
    return notes


def _with_comments(value: Any, notes: dict[Path, list[str]]) -> str:
    if not any(notes.values()):
        return ""
    plain = documents.to_yaml(value)
    lines = LINE_BREAK.split(plain)
    above: dict[int, list[str]] = defaultdict(list)
    root = yaml.compose(plain, yaml.BaseLoader)
    for member in _members(root) if root else ():
        above[member.start.line] += notes.get(member.path, [])
    for number, comments in above.items():
        block = textwrap.indent("".join(f"{each}\n" for each in comments), " " * _indent(lines[number]))
        lines[number] = block + lines[number]
    text = "\n".join(lines)
    return text if _reads_as(text, value) else ""
