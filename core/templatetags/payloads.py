"""Showing payloads whole, as text, with nothing hidden in them."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from itertools import accumulate, islice, takewhile
from typing import Any

from django import template
from django.utils import timezone
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from core import display, durations, exactjson, media
from core.marks import ESCAPED_NOTE, Marker, TooManyMarks, as_ascii

register = template.Library()

MAX_TABLE_CELLS = 2000
MAX_TABLE_DEPTH = 5
MAX_CHANGES = 200
START_CHARS = 10_000
register.filter("is_large", exactjson.is_large)
register.filter("in_words", durations.in_words)
register.filter("exposed_text", display.exposed)

LOOKS_TYPED = re.compile(rf"|true|false|null|{exactjson.NUMBER.pattern}")
DATA_IMAGE = (
    '<div class="sk-stack sk-tight">'
    '<div class="sk-picture"><img src="{}" alt="The image in this field"></div>{}'
    '<details><summary>As text, {} characters</summary><span class="sk-text">{}</span></details></div>'
)


@register.filter
def is_image(media_type: str) -> bool:
    return media_type in media.IMAGES


@register.simple_tag
def blur_switch() -> SafeString:
    return SafeString(
        '<label class="sk-check sk-hint" data-blur hidden><input type="checkbox"> Blur until clicked</label>'
    )


@register.filter
def exposed(text: object) -> SafeString:
    try:
        return Marker().html(str(text))
    except TooManyMarks:
        return format_html("{} {}", ESCAPED_NOTE, as_ascii(exactjson.dumps(str(text))))


@register.filter
def raw_json(value: Any) -> SafeString:
    return _code(exactjson.readable(value))


@register.filter
def payload(value: Any) -> SafeString:
    """Render a value as a table of fields, or as JSON if it is too large or too deep for one."""
    if _fits_a_table(value):
        with suppress(TooManyMarks):
            return _table(value, Marker())
    return raw_json(value)


@register.filter
def payload_start(value: Any) -> SafeString:
    """For background, of which a page may hold many pieces. A large one is cut, and says so."""
    text = exactjson.dumps(value)
    if len(text) <= exactjson.LARGE:
        return payload(value)
    note = f"These are the first {START_CHARS:,} of {len(text):,} characters."
    return format_html('{}<p class="sk-hint">{}</p>', _code(text[:START_CHARS]), note)


@register.filter
def first_changes(changes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    sizes = accumulate((len(exactjson.dumps(change)) for change in changes), initial=0)
    fitting = takewhile(lambda pair: pair[1] <= exactjson.LARGE, zip(changes, sizes, strict=False))
    return [change for change, _ in islice(fitting, MAX_CHANGES)]


def _fits_a_table(value: Any) -> bool:
    paths = [path for path, _ in islice(exactjson.leaves(value), MAX_TABLE_CELLS + 1)]
    return len(paths) <= MAX_TABLE_CELLS and max(map(len, paths)) <= MAX_TABLE_DEPTH


@register.filter
def moment(when: datetime) -> SafeString:
    """In UTC, until a script rewrites it in the reader's time zone."""
    utc = when.astimezone(UTC)
    return format_html('<time datetime="{}">{}</time>', utc.isoformat(), f"{utc:%d %b %Y, %H:%M:%S} UTC")


@register.filter
def time_left(when: datetime) -> str:
    return durations.in_words(when - timezone.now())


@register.filter
def time_since(when: datetime) -> str:
    return durations.in_words(timezone.now() - when)


@register.filter
def took(row: Any) -> str:
    """For anything with `started_at` and `finished_at`."""
    if not (row.started_at and row.finished_at):
        return ""
    span = row.finished_at - row.started_at
    seconds = span.total_seconds()
    return f"{seconds * 1000:.0f} ms" if seconds < 2 else durations.in_words(span)


def _code(json: str) -> SafeString:
    try:
        note, html = "", Marker().html(json)
    except TooManyMarks:
        note, html = format_html("<p>{}</p>", ESCAPED_NOTE), as_ascii(json)
    return format_html('{}<pre class="sk-code" tabindex="0">{}</pre>', note, html)


def _table(value: Any, marker: Marker) -> SafeString:
    if value and isinstance(value, dict | list):
        members = value.items() if isinstance(value, dict) else enumerate(value, start=1)
        rows = ((marker.html(str(name)), _table(item, marker)) for name, item in members)
        cells = format_html_join("", "<div><dt><bdi>{}</bdi></dt><dd>{}</dd></div>", rows)
        return format_html('<dl class="sk-fields">{}</dl>', cells)
    if not isinstance(value, str):
        return format_html('<span class="sk-literal">{}</span>', exactjson.dumps(value))
    if value.startswith("data:") and media.is_data_image(value):
        return format_html(DATA_IMAGE, value, blur_switch(), len(value), value)
    # Quotes tell "50" from 50, and show a space at either end.
    quoted = LOOKS_TYPED.fullmatch(value) or value != value.strip(" \t\xa0")
    return format_html('<bdi class="sk-text{}">{}</bdi>', " sk-quoted" if quoted else "", marker.html(value))
