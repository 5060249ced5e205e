"""Showing payloads whole, as text, with nothing hidden in them."""

import re
import unicodedata
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from django import template
from django.utils import timezone
from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe

from core import display, durations, exactjson

register = template.Library()

MAX_TABLE_CELLS = 2000
MAX_TABLE_DEPTH = 5
register.filter("in_words", durations.in_words)
register.filter("exposed_text", display.exposed)

BLANK_LINES = re.compile(r"\n(?:[^\S\n]*\n){3,}")
LOOKS_TYPED = re.compile(rf"|true|false|null|{exactjson.NUMBER.pattern}")


@register.filter
def exposed(text: object) -> SafeString:
    html = display.mark_look_alikes(escape(text), lambda letter: letter + _badge(letter))
    html = display.HIDDEN.sub(lambda match: _badge(match[0]), html)
    # A wall of blank lines would push the rest out of sight.
    html = BLANK_LINES.sub(
        lambda run: f'\n<span class="sk-hidden">{run[0].count(chr(10)) - 1} blank lines</span>\n', html
    )
    return mark_safe(html)


@register.filter
def raw_json(value: Any) -> SafeString:
    return format_html(
        '<pre class="sk-code" tabindex="0">{}</pre>', exposed(exactjson.dumps(value, indent=2))
    )


@register.filter
def payload(value: Any) -> SafeString:
    """Render a value as a table of fields, or as JSON if it is too large or too deep for one."""
    paths = [path for path, _ in islice(exactjson.leaves(value), MAX_TABLE_CELLS + 1)]
    if len(paths) > MAX_TABLE_CELLS or max(map(len, paths)) > MAX_TABLE_DEPTH:
        return raw_json(value)
    return _table(value)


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


def _badge(character: str) -> str:
    name = unicodedata.name(character, "invisible character").capitalize()
    return f'<span class="sk-hidden" title="{name}">{display.code_point(character)}</span>'


def _table(value: Any) -> SafeString:
    if value and isinstance(value, dict | list):
        members = value.items() if isinstance(value, dict) else enumerate(value, start=1)
        rows = ((exposed(name), _table(item)) for name, item in members)
        cells = format_html_join("", "<div><dt><bdi>{}</bdi></dt><dd>{}</dd></div>", rows)
        return format_html('<dl class="sk-fields">{}</dl>', cells)
    if not isinstance(value, str):
        return format_html('<span class="sk-literal">{}</span>', exactjson.dumps(value))
    # Quotes tell "50" from 50, and show a space at either end.
    quoted = LOOKS_TYPED.fullmatch(value) or value != value.strip(" \t\xa0")
    return format_html('<bdi class="sk-text{}">{}</bdi>', " sk-quoted" if quoted else "", exposed(value))
