"""Filling in a fact's URL, so that no value can lead the request to another host or path."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote

from core import display, placeholders
from core.outbound import Refused

MAX_VALUE_CHARS = 2000
# Escaping is not enough in a path: many servers and proxies decode it, and then resolve dots and slashes.
LEAVES_ITS_SEGMENT = re.compile(r"[/\\\x00-\x1f\x7f]|\A[. ]*(;|\Z)")


def filled(template: str, values: Mapping[str, Any]) -> str:
    """The declaration has made sure that the host is written out."""
    url = ""
    for piece in placeholders.split(template):
        url += piece if isinstance(piece, str) else _escaped(piece, values, in_path="?" not in url)
    return url


def _escaped(reference: placeholders.Reference, values: Mapping[str, Any], *, in_path: bool) -> str:
    value = reference.look_up(values)
    if isinstance(value, dict | list | None) or not (text := display.as_text(value)):
        raise Refused(f"{reference} is empty, or is not text or a number.")
    if len(text) > MAX_VALUE_CHARS:
        raise Refused(f"{reference} is longer than {MAX_VALUE_CHARS:,} characters.")
    if in_path and any(map(LEAVES_ITS_SEGMENT.search, (text, unquote(text)))):
        raise Refused(f"{reference} would lead to another path: it has a slash, or is only dots.")
    return quote(text, safe="")
