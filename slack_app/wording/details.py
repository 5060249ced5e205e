"""A review's content as blocks, and whether that is all of it. Only a whole call can be approved in Slack."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from core import display, exactjson
from core.errors import Path, dotted
from core.templatetags.payloads import LOOKS_TYPED
from reviews import masking
from reviews.models import Review
from reviews.pages.facts import readable
from slack_app.wording import blocks
from tools import secrets

# Slack refuses a message at about 13,000 characters of JSON, and the rest of a post needs its share.
MAX_CHARS = 7000
GLIMPSE_CHARS = 200
PLAIN_KEY = re.compile(r"[\w-]+( [\w-]+)*")
# Mail withholds every long id. Here that would leave few calls whole, so only known shapes count.
CREDENTIAL = re.compile(
    r"\b(?:[sr]k[-_]|xox[a-z]-|xapp-|gh[pousr]_|github_pat_|glpat-|whsec_|AKIA|AIza|eyJ|Bearer )"
    r"(?:(?=[\w.+/=-]{0,200}?[0-9])[\w.+/=-]{16,}|[\w.+/=-]{1,200}(?=…))"  # A summary may have cut it.
    r"|(?<=://)[^\s/:@]{0,200}:[^\s/@]{1,200}(?=@)"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?s:.*)",
    re.ASCII,
)

NEEDS_ITS_PAGE = "Only its page can show what there is to decide."
HAS_FILES = "It has attachments, which only its page shows."
HAS_FACTS = "It has facts, which only its approvers may read."
HAS_HIDDEN = "It has hidden or look-alike characters."
HAS_CREDENTIAL = "Part of it looks like a credential, and is withheld here."
TOO_LONG = "It is too long to show whole here."


class Details(NamedTuple):
    blocks: list[blocks.Block]
    gap: str  # Why it is not whole. Empty if it is.


def of(review: Review, *, with_facts: bool) -> Details:
    if review.traits.needs_its_page:
        return Details([], NEEDS_ITS_PAGE)
    shown, writer = masking.for_people(review), _Writer(review)
    if review.attachments:
        writer.note(HAS_FILES)
    if review.traits.is_answered:
        writer.add("The question", shown.instructions, decides=True)
    if review.traits.is_call:
        writer.add("The call", {"tool": review.tool}, decides=True)
    if shown.arguments:
        writer.add("Its arguments" if review.traits.is_call else "The data", shown.arguments, decides=True)
    if review.was_edited and not exactjson.is_large(shown.original_arguments):
        writer.add("Before it was edited", {each["path"]: each.get("from") for each in shown.changes})
    if with_facts:
        writer.add(
            "Facts", {name: readable(value) for name, value in (shown.facts or {}).items()}, decides=True
        )
        writer.add("Facts that could not be fetched", shown.fact_errors)
    elif review.facts or review.fact_errors:
        writer.note(HAS_FACTS)
    title = "What the agent says, unchecked" if review.traits.is_from_agent else "Background"
    writer.add(title, _background(shown))
    if review.response_schema and any(map(_has_hidden, exactjson.scalars(review.response_schema))):
        writer.note(HAS_HIDDEN)
    return Details(writer.blocks, writer.gap)


def safe(text: str, review: Review) -> str:
    """For a summary or a reason, which can repeat a secret."""
    return CREDENTIAL.sub(display.WITHHELD, secrets.scrubbed(text, review.secrets))


def _background(review: Review) -> dict[str, Any]:
    names = ["reasoning", "context", "metadata", "transcript"]
    names = names if review.traits.is_answered else ["instructions", *names]
    return {name: value for name in names if (value := getattr(review, name)) not in (None, "", {}, [])}


def _has_hidden(value: Any) -> bool:
    return isinstance(value, str) and display.exposed(value) != value


class _Writer:
    def __init__(self, review: Review) -> None:
        self.blocks: list[blocks.Block] = []
        self.gap, self.room = "", MAX_CHARS
        self.scrub = secrets.Scrubber(review.secrets).scrub

    def note(self, gap: str) -> None:
        self.gap = self.gap or gap

    def add(self, title: str, value: Any, *, decides: bool = False) -> None:
        """`decides` says that a vote rests on it. To mask more of that than the page does is a gap."""
        if value and (lines := list(self._lines(value, decides))):
            self.blocks += [blocks.heading(title), *blocks.sections(lines)]

    def _lines(self, value: Any, decides: bool) -> Iterator[str]:
        for path, leaf in exactjson.leaves(value):
            if self.room < GLIMPSE_CHARS:
                self.note(TOO_LONG)
                return
            written = _field(path, leaf, self.room)
            text = self._masked(path, leaf)
            if decides and text != written:
                self.note(HAS_CREDENTIAL)
            if _has_hidden(leaf if len(written) <= self.room else "") or any(map(_has_hidden, path)):
                self.note(HAS_HIDDEN)
            text = display.exposed(text)
            if max(_size(text), len(written)) > self.room:
                self.note(TOO_LONG)
                text = display.one_line(text, GLIMPSE_CHARS)
            self.room -= _size(text)
            yield from text.split("\n")

    def _masked(self, path: Path, leaf: Any) -> str:
        is_named_secret = display.SECRET_NAME.search(dotted(path))
        if is_named_secret and isinstance(leaf, str) and leaf not in ("", secrets.MASK):
            leaf = display.WITHHELD
        path = tuple(self.scrub(part) for part in path)
        return CREDENTIAL.sub(display.WITHHELD, _field(path, self.scrub(leaf), self.room))


def _size(text: str) -> int:
    return len(json.dumps(blocks.escaped(text), ensure_ascii=False))


def _field(path: Path, leaf: Any, room: int) -> str:
    """Such as `items[0].price: 12.50`. No key or text can pass for another field, or for another type."""
    name = dotted(tuple(p if isinstance(p, int) or PLAIN_KEY.fullmatch(p) else _quoted(p) for p in path))
    if not isinstance(leaf, str):
        return f"{name}: {exactjson.dumps(leaf)}"
    text = leaf[: 2 * room]  # More than fits, so that a cut is noticed.
    if "\n" in text:
        return "\n".join([f"{name}:"] * bool(name) + [f"│ {each}" for each in re.split(r"\r?\n", text)])
    if LOOKS_TYPED.fullmatch(text) or text != text.strip() or text.startswith('"') or text in ("{}", "[]"):
        text = _quoted(text)
    return f"{name}: {text}" if name else text


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
