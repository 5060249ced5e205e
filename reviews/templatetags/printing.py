"""Values on paper, where nothing can be unfolded and the reader's time zone is unknown."""

from datetime import UTC, datetime
from typing import Any

from django import template
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from core import exactjson, media
from core.errors import dotted
from core.templatetags.payloads import exposed, payload

register = template.Library()


@register.filter
def in_utc(moment: str) -> str:
    return f"{datetime.fromisoformat(moment).astimezone(UTC):%d %b %Y, %H:%M:%S} UTC"


@register.filter
def printed(value: Any) -> SafeString:
    """A row for each field, however many or deep they are."""
    if not (value and isinstance(value, dict | list)):
        return _leaf(value)
    rows = ((exposed(dotted(path)), _leaf(leaf)) for path, leaf in exactjson.leaves(value))
    cells = format_html_join("", "<div><dt><bdi>{}</bdi></dt><dd>{}</dd></div>", rows)
    return format_html('<dl class="sk-fields">{}</dl>', cells)


def _leaf(value: Any) -> SafeString:
    if isinstance(value, dict | list):
        return SafeString("<em>empty</em>")
    if isinstance(value, str) and media.is_data_image(value):
        return format_html('<img src="{}" alt="The image in this field">', value)
    return payload(value)
