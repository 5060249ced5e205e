"""Masking secret fields, and any other place where their values appear."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import Any

from ahocorasick_rs import AhoCorasick, Implementation, MatchKind
from django.utils.functional import cached_property

from core import exactjson
from core.display import as_text

MASK = "[secret]"
# Shorter values are not masked elsewhere: masking every "1" would make a payload unreadable.
SHORTEST_ECHO = 4
PIECE = 128
MAX_FIELD_CHARS = 2000


def places(arguments: Any, field: str) -> Iterator[tuple[dict[str, Any], str]]:
    """Yield each object that has a field such as "card.number", with the field's key in it."""
    if isinstance(arguments, list):
        for item in arguments:
            yield from places(item, field)
    elif isinstance(arguments, dict):
        head, _, rest = field.partition(".")
        if field in arguments:
            yield arguments, field
        elif rest and head in arguments:
            yield from places(arguments[head], rest)


def values_in(arguments: Any, fields: Collection[str]) -> set[str]:
    found = (holder[key] for field in fields for holder, key in places(arguments, field))
    leaves = (leaf for value in found for _, leaf in exactjson.leaves(value))
    return {
        text
        for leaf in leaves
        if not isinstance(leaf, bool | None) and len(text := as_text(leaf)) >= SHORTEST_ECHO
    }


def fields_holding(value: Any, secrets: Collection[str]) -> list[str]:
    scrub = Scrubber(secrets).scrub
    paths = (path for path, leaf in exactjson.leaves(value) if scrub(leaf) != leaf) if secrets else ()
    fields = {tuple(part for part in path if isinstance(part, str)) for path in paths}
    if sum(len(part) + 1 for field in fields for part in field) > MAX_FIELD_CHARS:
        fields = {
            field[:1] for field in fields
        }  # Each name is looked for in every row, so hide more at once.
    return sorted({".".join(field) for field in fields})


def masked_beside(earlier: Any, later: Any, fields: Collection[str]) -> Any:
    """`earlier` masked, in such a way that a comparison with `later` still shows which secrets changed."""
    changed = [
        f
        for f in fields
        if not exactjson.same(*([h[k] for h, k in places(each, f)] for each in (earlier, later)))
    ]
    return masked(masked(earlier, fields), changed, mask="[another secret]")


def masked(arguments: Any, fields: Collection[str], *, mask: str = MASK) -> Any:
    """Mask only these fields. Masking copies of their values too would let an agent hide any argument."""
    arguments = _copy(arguments) if fields else arguments
    for field in fields:
        for holder, key in places(arguments, field):
            holder[key] = mask
    return arguments


def scrubbed(value: Any, secrets: Collection[str]) -> Any:
    """Mask these secret values wherever they appear, as in background or a result."""
    return Scrubber(secrets).scrub(value)


class Scrubber:
    """Reads each text once, however many secrets there are."""

    def __init__(self, secrets: Collection[str]) -> None:
        self.secrets = frozenset(secrets)

    def scrub(self, value: Any) -> Any:
        if not self.secrets:
            return value
        if isinstance(value, str):
            return self._scrub_text(value) if len(value) >= SHORTEST_ECHO else value
        if value and isinstance(value, dict):
            return {self.scrub(key): self.scrub(item) for key, item in value.items()}
        if value and isinstance(value, list):
            return [self.scrub(item) for item in value]
        return MASK if exactjson.is_number(value) and str(value) in self.secrets else value

    def found_in(self, value: Any) -> set[str]:
        """Enough of the secrets to scrub this value as all of them would."""
        texts = map(str, exactjson.scalars(value)) if self.secrets else ()
        pieces = (self._finder.find_matches_as_strings(_searchable(text)) for text in texts)
        return {secret for found in pieces for piece in found for secret in self._by_piece[piece]}

    @cached_property
    def _by_piece(self) -> dict[str, list[str]]:
        by_piece = defaultdict(list)
        for secret in self.secrets:
            for piece in _pieces(secret):
                by_piece[_searchable(piece)].append(secret)
        return by_piece

    @cached_property
    def _finder(self) -> AhoCorasick:
        return AhoCorasick(
            sorted(self._by_piece),
            MatchKind.LeftmostLongest,
            store_patterns=False,
            implementation=Implementation.NoncontiguousNFA,
        )

    def _scrub_text(self, text: str) -> str:
        kept: list[str] = []
        position = 0
        for _, start, end in self._finder.find_matches_as_indexes(_searchable(text)):
            if start > position or not kept:  # Pieces that touch share one mask.
                kept.append(text[position:start])
            position = end
        return MASK.join([*kept, text[position:]])


def _pieces(secret: str) -> list[str]:
    """A long secret is looked for in pieces, or each near miss would read far ahead."""
    starts = range(0, max(len(secret) - PIECE + 1, 1), PIECE)
    return [secret[start:end] for start, end in pairwise([*starts, len(secret)])]


def _searchable(text: str) -> str:
    """The library takes no lone surrogate. Every other character keeps its place."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _copy(value: Any) -> Any:
    """Several times quicker than deepcopy."""
    if isinstance(value, dict):
        return {key: _copy(item) for key, item in value.items()}
    return [_copy(item) for item in value] if isinstance(value, list) else value


def restored(edited: Any, current: Any, fields: Collection[str]) -> Any:
    """Put back the secrets that an edit left out, or sent back masked."""
    edited = _copy(edited) if fields else edited
    for field in fields:
        _restore(edited, current, field)
    return edited


def _restore(edited: Any, current: Any, field: str) -> None:
    if isinstance(edited, list) and isinstance(current, list) and len(edited) == len(current):
        for pair in zip(edited, current, strict=True):
            _restore(*pair, field)
    elif isinstance(edited, dict) and isinstance(current, dict):
        head, _, rest = field.partition(".")
        if field in current and edited.get(field, MASK) == MASK:
            edited[field] = current[field]
        elif rest and head in edited and head in current:
            _restore(edited[head], current[head], rest)
